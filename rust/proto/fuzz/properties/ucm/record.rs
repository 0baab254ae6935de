// SPDX-License-Identifier: GPL-2.0

//! The structures as bytes with named fields, which is all that their headers say of them.

use super::{
    is_zero,
    padded, //
};
use rdma_proto::{
    uapi::shared,
    ucm::abi::{
        ioctl,
        v5, //
    },
};
use std::{
    collections::BTreeMap,
    ops::Range,
    sync::LazyLock, //
};

type Field = (&'static str, Range<usize>);

static LAYOUTS: LazyLock<BTreeMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let mut layouts = BTreeMap::new();
    for layout in [ioctl::LAYOUTS, v5::LAYOUTS, shared::LAYOUTS]
        .into_iter()
        .flatten()
    {
        let mut end = 0;
        let place = |&(name, size)| {
            end += size;
            (name, end - size..end)
        };
        layouts.insert(layout.name, layout.fields.iter().map(place).collect());
    }
    layouts
});

/// A command, as the documentation describes it.
pub(super) struct Command {
    /// Its structure for the ioctl, the least size of that, and its flags.
    pub(super) ioctl: (&'static str, usize, u64),
    /// Its structure for `write()`, and the size of its response.
    pub(super) write: (&'static str, usize),
    /// The most private data.
    pub(super) data: u64,
}

macro_rules! commands {
    ($($new:ident $least:literal $flags:literal, $old:ident $response:literal, $data:literal;)*) => {
        [$(Command {
            ioctl: (concat!("ib_ucm_ioctl_", stringify!($new)), $least, $flags),
            write: (concat!("ib_ucm_", stringify!($old)), $response),
            data: $data,
        }),*]
    };
}

/// By number. The last has no `write()`.
pub(super) static COMMANDS: [Command; 19] = commands! {
    create_id 24 0, create_id 4, 0;
    destroy_id 16 0, destroy_id 4, 0;
    attr_id 40 0, attr_id 24, 0;
    listen 32 0, listen 0, 0;
    notify 16 0, notify 0, 0;
    req 104 1, req 0, 92;
    rep 28 0, rep 0, 196;
    data 16 0, private_data 0, 224;
    data 16 0, private_data 0, 220;
    data 16 0, private_data 0, 224;
    info 20 0, info 0, 148;
    mra 16 1, mra 0, 222;
    lap 80 0, lap 0, 168;
    info 20 0, info 0, 148;
    sidr_req 96 0, sidr_req 0, 216;
    sidr_rep 32 0, sidr_rep 0, 136;
    event 456 0, event_get 192, 0;
    qp_attr 160 0, init_qp_attr 144, 0;
    query 24 0, none 0, 0;
};

pub(super) const PATH: &str = "ib_user_path_rec";

pub(super) struct Record {
    pub(super) fields: &'static [Field],
    pub(super) bytes: Vec<u8>,
}

impl Record {
    /// Takes as many of `bytes` as the C structure `name` has, and zeros for any that are missing.
    pub(super) fn new(name: &str, bytes: &[u8]) -> Self {
        let (fields, mut bytes) = (&LAYOUTS[name], bytes.to_vec());
        bytes.resize(fields.last().unwrap().1.end, 0);
        Self { fields, bytes }
    }

    pub(super) fn place(&self, name: &str) -> Option<Range<usize>> {
        let field = self.fields.iter().find(|field| field.0 == name)?;
        Some(field.1.clone())
    }

    /// Returns a field, or nothing if there is no such field.
    pub(super) fn raw(&self, name: &str) -> &[u8] {
        &self.bytes[self.place(name).unwrap_or_default()]
    }

    /// Returns a number, or zero if there is no such field.
    pub(super) fn get(&self, name: &str) -> u64 {
        let mut bytes = self.raw(name).to_vec();
        if is_big_endian(name) {
            bytes.reverse();
        }
        u64::from_le_bytes(padded(&bytes))
    }

    /// Fills the start of a field with as much of `bytes` as fits.
    pub(super) fn set_raw(&mut self, name: &str, bytes: &[u8]) {
        let field = self.place(name).unwrap();
        let len = field.len().min(bytes.len());
        self.bytes[field][..len].copy_from_slice(&bytes[..len]);
    }

    pub(super) fn set(&mut self, name: &str, value: u64) {
        let mut bytes = value.to_le_bytes()[..self.raw(name).len()].to_vec();
        if is_big_endian(name) {
            bytes.reverse();
        }
        self.set_raw(name, &bytes);
    }

    /// Returns whether all fields that are called reserved are zero, at any depth.
    pub(super) fn is_clean(&self) -> bool {
        self.fields.iter().all(|(name, place)| {
            let bytes = &self.bytes[place.clone()];
            match *name {
                "attr" => Self::new("ib_uverbs_qp_attr", bytes).is_clean(),
                "ah_attr" | "alt_ah_attr" => Self::new("ib_uverbs_ah_attr", bytes).is_clean(),
                "grh" => Self::new("ib_uverbs_global_route", bytes).is_clean(),
                _ => !name.starts_with("reserved") || is_zero(bytes),
            }
        })
    }
}

fn is_big_endian(field: &str) -> bool {
    cfg!(target_endian = "big")
        || matches!(
            field,
            "service_id" | "service_mask" | "sid" | "dlid" | "slid" | "pkey" | "flow_label"
        )
}
