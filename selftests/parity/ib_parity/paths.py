# SPDX-License-Identifier: GPL-2.0
"""Kinds of QP and of path, alternate paths, and parameters that are refused."""

from lib.hca import A2, SM_LID
from lib.network import A, B, gid
from lib.probe import PATH_MIG, QP_UC, QP_UD, QP_XRC_INI
from lib.scenes import QPN

from .moves import ACTIVE, PASSIVE
from .recorder import FABRICS, HCA, RXE, SwitchPeer

FAR_GID = gid(SwitchPeer.address)
# None has a hop limit, with which a migration costs the C module a reference to the port's GID.
OUR_ALTERNATE = dict(alt_sgid=A2.gid, alt_dgid=FAR_GID, alt_slid=A2.lid, alt_dlid=SM_LID, hop_limit=0)
THEIR_ALTERNATE = dict(sgid=FAR_GID, dgid=A2.gid, slid=SM_LID, dlid=A2.lid, sl=1, rate=3, ack_timeout=20)
IN_A_REQ = {f"alt_{key}": value for key, value in THEIR_ALTERNATE.items()} | dict(alt_subnet_local=1)
LAP = (">lap", THEIR_ALTERNATE | dict(qpn=QPN, remote_timeout=24, subnet_local=1, tid=0x43, data=b"l" * 168))
MIGRATE = ("notify", dict(event=PATH_MIG))


def test_transports_and_paths(stage):
    no_reads = dict(responder_resources=0, initiator_depth=0)
    active = {
        "uc": dict(qp_type=QP_UC),
        "xrc": dict(qp_type=QP_XRC_INI),
        "one hop": dict(hop_limit=1),
        "no reads": no_reads,
        "source found by gid": dict(find_source=1),
    }
    passive = {
        "uc": dict(transport=1),
        "xrc": dict(transport=3, extended_transport=1),
        "no reads": no_reads,
        "no ack timeout": dict(ack_timeout=0),
        "limited member": dict(pkey=0x7FFF),
    }
    only_active = {
        RXE: {"alternate path": dict(alt_dgid=gid("10.0.0.3"))},
        HCA: {"alternate path": OUR_ALTERNATE, "no hops": dict(hop_limit=0), "partition": dict(pkey=0x8001)},
    }
    only_passive = {
        RXE: {},
        HCA: {
            "alternate path": IN_A_REQ,
            "routed": dict(subnet_local=0, hop_limit=9, slid=0xFFFF, dlid=0xFFFF),
            "partition": dict(pkey=0x8001),
        },
    }
    for fabric in FABRICS:
        for name, changes in (active | only_active[fabric]).items():
            with stage("active", name, on=fabric) as play:
                play.moves(("req", changes), "qp", ">rep", "qp", "rtu", "destroy")
        for name, changes in (passive | only_passive[fabric]).items():
            with stage("passive", name, on=fabric) as play:
                play.moves((">req", changes), "qp", "rep", ">rtu", "qp", "destroy")


def test_refused_paths(stage):
    for fabric, name, changes in (
        (RXE, "alternate path", dict(alt_slid=1, alt_sgid=gid(B.ip), alt_dgid=gid(A.ip))),
        (RXE, "mixed families", dict(dgid=gid(A.ip6))),
        (HCA, "unknown gid", dict(dgid=gid("fe80::99"))),
        (HCA, "unknown partition", dict(pkey=0x8123)),
        (HCA, "unknown alternate gid", IN_A_REQ | dict(alt_dgid=gid("fe80::99"))),
    ):
        with stage(name, on=fabric) as play:
            play.move(">req", refused=True, **changes)


def test_migration(stage):
    with stage("active", on=HCA) as play:
        play.moves(("req", OUR_ALTERNATE), MIGRATE, (">rep", dict(failover_accepted=0)), "rtu", MIGRATE, "qp", "dreq")
    with stage("passive", on=HCA) as play:
        play.moves((">req", IN_A_REQ), ("rep", dict(failover_accepted=0)), ">rtu", MIGRATE, "dreq")
    with stage("no alternate path", on=HCA) as play:
        play.moves(*PASSIVE, ">rtu", MIGRATE)
    with stage("a new path", on=HCA) as play:
        play.moves(*PASSIVE, ">rtu", LAP, "qp", MIGRATE, LAP, "mra", LAP, ">dreq", "drep")
    with stage("a new path", on=RXE) as play:
        play.moves(*PASSIVE, ">rtu", LAP)


def test_bad_parameters(stage):
    limits = dict(req=92, rep=196, rtu=224, rej=148, dreq=220, drep=224, sidr_req=216, sidr_rep=136)

    def too_long(call):
        return call, dict(data=b"!" * (limits[call] + 1))

    too_much_info = dict(info=b"!" * 73)
    requests = {
        "datagram qp": dict(qp_type=QP_UD),
        "unknown pkey": dict(pkey=0x8123),
        "foreign source": dict(sgid=gid("10.9.9.9")),
        "alternate with another mtu": dict(alt_dgid=gid("10.0.0.3"), alt_mtu=1),
    }
    cases = {name: [("req", changes)] for name, changes in requests.items()} | {
        "idle": [too_long("req"), too_long("sidr_req"), ("listen", dict(service=0x0200000000000005))],
        "active": [*ACTIVE, too_long("rtu"), "rtu", too_long("dreq"), ">dreq", too_long("drep")],
        "passive": [">req", too_long("rep"), too_long("rej"), ("rej", too_much_info), "rep", ("notify", dict(event=0))],
        "resolving": [">sidr_req", too_long("sidr_rep"), ("sidr_rep", too_much_info)],
    }
    for fabric in FABRICS:
        for name, moves in cases.items():
            with stage(name, on=fabric) as play:
                play.moves(*moves)
