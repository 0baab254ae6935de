// SPDX-License-Identifier: GPL-2.0

//! Has the C compiler check the ucm layouts and constants against `include/uapi/rdma/`.

use rdma_proto::ucm::abi::{
    ioctl,
    shared,
    v5, //
};
use std::{
    io::Write,
    process::{
        Command,
        Stdio, //
    },
};

fn facts() -> Vec<String> {
    let mut facts = Vec::new();
    for layout in [shared::LAYOUTS, v5::LAYOUTS, ioctl::LAYOUTS]
        .into_iter()
        .flatten()
    {
        let (name, mut offset) = (layout.name, 0);
        for (field, size) in layout.fields {
            // The underscore gets around a keyword.
            let field = field.trim_end_matches('_');
            facts.push(format!("offsetof(struct {name}, {field}) == {offset}"));
            facts.push(format!("sizeof(((struct {name} *)0)->{field}) == {size}"));
            offset += size;
        }
        facts.push(format!("sizeof(struct {name}) == {offset}"));
    }
    for (name, value) in v5::CONSTANTS.iter().chain(ioctl::CONSTANTS) {
        facts.push(format!("{name} == {value}"));
    }
    let commands = v5::CONSTANTS
        .iter()
        .filter_map(|&(name, number)| Some((name.strip_prefix("IB_USER_CM_CMD_")?, number)));
    for (name, number) in commands.chain([("QUERY", ioctl::QUERY.into())]) {
        let (magic, first) = (ioctl::MAGIC, ioctl::FIRST_NUMBER);
        facts.push(format!(
            "IB_UCM_IOCTL_{name} == _IO({magic}, {first} + {number})"
        ));
    }
    facts
}

fn hold(facts: &[String]) -> Result<(), String> {
    let mut source = String::from(
        "#include <stddef.h>\n#include <rdma/ib_user_cm.h>\n#include <rdma/ib_user_cm_ioctl.h>\n",
    );
    for fact in facts {
        source += &format!("_Static_assert({fact}, \"\");\n");
    }
    let headers = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/uapi");
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-I", headers, "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = compiler.stdin.take().unwrap();
    input.write_all(source.as_bytes()).unwrap();
    drop(input);
    let output = compiler.wait_with_output().unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then_some(()).ok_or(complaints)
}

#[test]
fn ucm_layouts_are_those_of_the_headers() {
    if let Err(complaints) = hold(&facts()) {
        panic!("{complaints}");
    }
    assert!(hold(&["sizeof(struct ib_ucm_req) == 63".into()]).is_err());
}
