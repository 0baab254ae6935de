// SPDX-License-Identifier: GPL-2.0

//! Has the C compiler check the layouts and constants of both devices against their headers.

use rdma_proto::{
    uapi::{
        shared,
        Layout,
        Plain, //
    },
    ucm::abi::{
        ioctl,
        v5, //
    },
    ucma::abi, //
};
use std::{
    env,
    io::Write,
    process::{
        Command,
        Stdio, //
    },
};

fn facts_of(layouts: &[&[Layout]], constants: &[&[(&str, u64)]]) -> Vec<String> {
    let mut facts = Vec::new();
    for layout in layouts.iter().copied().flatten() {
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
    for (name, value) in constants.iter().copied().flatten() {
        facts.push(format!("{name} == {value}"));
    }
    facts
}

fn facts() -> Vec<String> {
    let mut facts = facts_of(
        &[shared::LAYOUTS, v5::LAYOUTS, ioctl::LAYOUTS],
        &[v5::CONSTANTS, ioctl::CONSTANTS],
    );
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

const UCM: [&str; 2] = ["rdma/ib_user_cm.h", "rdma/ib_user_cm_ioctl.h"];

fn hold(headers: &[&str], facts: &[String]) -> Result<(), String> {
    let mut source = String::from("#include <stddef.h>\n");
    for header in headers {
        source += &format!("#include <{header}>\n");
    }
    for fact in facts {
        source += &format!("_Static_assert({fact}, \"\");\n");
    }
    let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/uapi");
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-I", ours, "-xc", "-"])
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
    if let Err(complaints) = hold(&UCM, &facts()) {
        panic!("{complaints}");
    }
    assert!(hold(&UCM, &["sizeof(struct ib_ucm_req) == 63".into()]).is_err());
}

/// The system's header may be older than Linux 7.3, whose source `LINUX_SOURCE` names.
#[test]
fn ucma_layouts_are_those_of_the_headers() {
    let source = env::var("LINUX_SOURCE").expect("LINUX_SOURCE must name the kernel's source");
    let stock =
        ["ib_user_sa.h", "rdma_user_cm.h"].map(|it| format!("{source}/include/uapi/rdma/{it}"));
    let mut facts = facts_of(&[abi::LAYOUTS], &[abi::CONSTANTS]);
    facts.push(format!(
        "sizeof(struct ib_user_service_rec) == {}",
        size_of::<abi::ServiceRec>()
    ));
    facts.push(format!(
        "sizeof(struct rdma_ucm_query_ib_service_resp) == {}",
        abi::ListResp::SIZE
    ));
    if let Err(complaints) = hold(&[&stock[0], &stock[1], "rdma/rdma_user_cm_ext.h"], &facts) {
        panic!("{complaints}");
    }
}
