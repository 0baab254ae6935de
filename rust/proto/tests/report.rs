// SPDX-License-Identifier: GPL-2.0

//! Holds the lists of the netlink family to the header that `ynl` makes of its specification.

use rdma_proto::report::*;

const HEADER: &str = include_str!("../../../include/uapi/rdma/rdma_cm_diag.h");

/// Returns the members of the enum whose first one has this name, as they follow `prefix`.
fn members(prefix: &str, first: &str) -> Vec<String> {
    let prefix = format!("\tRDMA_CM_DIAG_{prefix}");
    let lines = HEADER
        .lines()
        .skip_while(|it| !it.starts_with(&format!("{prefix}{first}")));
    let names = lines.map_while(|it| it.strip_prefix(&prefix)?.split([',', ' ']).next());
    names.map(str::to_lowercase).collect()
}

/// Checks that a variant has the name that its number has in C.
fn check_variant(names: &[String], variant: impl std::fmt::Debug, number: usize) {
    assert_eq!(
        names[number - 1].replace('_', ""),
        format!("{variant:?}").to_lowercase()
    );
}

#[test]
fn lists_follow_the_specification() {
    assert!(HEADER.contains(&format!("\"{FAMILY}\"")));
    assert_eq!(
        members("A_", "NETNS"),
        Vec::from_iter(ATTRIBUTES.iter().map(|it| it.0))
    );
    assert_eq!(members("STATE_", "IDLE"), STATES.map(str::to_lowercase));
    assert_eq!(members("LAYER_", "RDMA_CM"), LAYERS);
    assert_eq!(members("TRANSPORT_", "INFINIBAND"), TRANSPORTS);

    use {Command::*, Part::*};
    for it in [
        ListenerGet,
        ConnectionGet,
        PeerGet,
        FailureGet,
        PortGet,
        StatsGet,
        Kill,
        Watch,
        OfferedGet,
        EventNtf,
    ] {
        check_variant(&members("CMD_", "LISTENER_GET"), it, it as usize);
    }
    for it in [Ip4, Ip6, Lid, Port, Service, PrefixLen, Via] {
        check_variant(&members("A_ENDPOINT_", "IP4"), it, it as usize);
    }
}
