// SPDX-License-Identifier: GPL-2.0

//! A message of the kernel, as the JSON object that stands for it.

use crate::netlink::split;
use rdma_proto::report::{
    number,
    Endpoint,
    Form,
    Part,
    ATTRIBUTES, //
};
use serde_json::{
    Map,
    Value, //
};

/// All text in it is printable ASCII.
#[derive(Default)]
pub(crate) struct Row {
    pub(crate) fields: Map<String, Value>,
    /// What the kernel knows its id by.
    pub(crate) cookie: Option<u64>,
}

/// Escapes all else, as the kernel does in names.
pub(crate) fn printable(text: &[u8]) -> String {
    let shown = |&byte: &u8| match byte {
        b' '..=b'~' => char::from(byte).into(),
        _ => byte.escape_ascii().to_string(),
    };
    text.iter().map(shown).collect()
}

fn value(form: Form, bytes: &[u8]) -> Option<Value> {
    Some(match form {
        Form::Number => number(bytes)?.into(),
        Form::Signed => i32::from_ne_bytes(bytes.try_into().ok()?).into(),
        Form::Hex => format!("{:#x}", number(bytes)?).into(),
        Form::Named(names) => (*names.get(number(bytes)? as usize)?).into(),
        Form::Text => printable(bytes.strip_suffix(&[0])?).into(),
        Form::Flag => true.into(),
        Form::Endpoint => {
            let get = |part| Some(split(bytes).find(|it| it.0 == u16::from(part))?.1);
            match (get(Part::Via).and_then(number), Endpoint::read(get)) {
                (Some(port), end) => format!("port {port} to {end}").into(),
                (None, end) => end.to_string().into(),
            }
        }
    })
}

impl Row {
    /// Leaves out what only a later kernel knows.
    pub(crate) fn decode(attrs: &[u8]) -> Self {
        let field = |(attr, bytes): (u16, &[u8])| {
            let &(name, form) = ATTRIBUTES.get(usize::from(attr).checked_sub(1)?)?;
            Some((name.to_owned(), value(form, bytes)?))
        };
        let mut fields: Map<_, _> = split(attrs).filter_map(field).collect();
        let cookie = fields.remove("cookie").and_then(|it| it.as_u64());
        Self { fields, cookie }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        self.fields.get(name)?.as_u64()
    }

    /// Returns a field as people read it.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let value = self.fields.get(name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), Into::into))
    }

    /// The same, or a dash.
    pub(crate) fn show(&self, name: &str) -> String {
        self.get(name).unwrap_or("-".into())
    }

    pub(crate) fn owner(&self) -> Option<String> {
        Some(match (self.get("module"), self.get("pid")) {
            (Some(module), _) => format!("[{module}]"),
            (None, Some(pid)) => format!("{}({pid})", self.get("process")?),
            (None, None) => self.get("process")?,
        })
    }

    /// Returns its ends and its owner, for a line of its own.
    pub(crate) fn summary(&self) -> String {
        format!(
            "{}  {}  {}",
            self.show("local"),
            self.show("remote"),
            self.owner().unwrap_or_default()
        )
    }
}
