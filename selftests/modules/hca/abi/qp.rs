// SPDX-License-Identifier: GPL-2.0

//! The verbs that create, change and destroy queue pairs.

use super::{
    bindings::*,
    buffer::MAX_SGE,
    depth,
    device::port_of,
    errno,
    interrupt::{
        admit,
        retire,
        Object, //
    },
    with_fabric,
    CqHandle,
    MAX_DEPTH, //
};
use crate::{
    qp::{
        Attributes,
        Event,
        Kind,
        Migration,
        Path,
        Qp,
        Shape,
        State, //
    },
    topology::Port, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

const KINDS: [(Kind, ib_qp_type); 3] = [
    (Kind::Gsi, IB_QPT_GSI),
    (Kind::Ud, IB_QPT_UD),
    (Kind::Rc, IB_QPT_RC),
];
const STATES: [(State, ib_qp_state); 5] = [
    (State::Reset, IB_QPS_RESET),
    (State::Init, IB_QPS_INIT),
    (State::Rtr, IB_QPS_RTR),
    (State::Rts, IB_QPS_RTS),
    (State::Error, IB_QPS_ERR),
];

fn from_c<T: Copy>(table: &[(T, u32)], value: u32) -> Result<T> {
    let row = table.iter().find(|row| row.1 == value);
    row.map(|row| row.0).ok_or(EOPNOTSUPP)
}

fn to_c<T: PartialEq>(table: &[(T, u32)], value: T) -> u32 {
    let row = table.iter().find(|row| row.0 == value);
    row.map_or(0, |row| row.1)
}

/// Names a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QpHandle(pub(super) *mut ib_qp);

// SAFETY: Verbs objects belong to no thread.
unsafe impl Send for QpHandle {}

impl QpHandle {
    /// # Safety
    ///
    /// The QP is not destroyed meanwhile.
    pub(super) unsafe fn raise(self, event: Event) {
        let qp = self.0;
        // SAFETY: The QP is valid, and these fields do not change.
        let (device, handler, context) =
            unsafe { ((*qp).device, (*qp).event_handler, (*qp).qp_context) };
        let mut raised = ib_event {
            device,
            event: match event {
                Event::CommunicationEstablished => IB_EVENT_COMM_EST,
                Event::PathMigrated => IB_EVENT_PATH_MIG,
            },
            ..ib_event::default()
        };
        raised.element.qp = qp;
        if let Some(handler) = handler {
            // SAFETY: An event handler may be called from any context.
            unsafe { handler(&mut raised, context) };
        }
    }
}

/// Returns the destination of an address that leaves by `port`.
pub(super) fn dlid(address: &rdma_ah_attr, port: Port) -> Result<u16> {
    let dlid = match address.type_ {
        // SAFETY: Every member of the union is plain integers.
        RDMA_AH_ATTR_TYPE_IB => unsafe { address.__bindgen_anon_1.ib.dlid },
        // SAFETY: This member is plain integers. The switch goes by the low half.
        RDMA_AH_ATTR_TYPE_OPA => unsafe { address.__bindgen_anon_1.opa.dlid as u16 },
        _ => 0,
    };
    let valid = address.port_num == port.number.into();
    (valid && dlid != 0).then_some(dlid).ok_or(EINVAL)
}

/// Returns `old` with the attributes that `mask` selects.
fn changed(old: Attributes, attr: &ib_qp_attr, mask: ib_qp_attr_mask) -> Result<Attributes> {
    let mut new = old;
    let has = |bit| mask & bit != 0;
    let device = old.path.port.device;
    macro_rules! take {
        ($($bit:ident: $($field:ident).+ = $value:expr;)*) => {
            $(if has($bit) { new.$($field).+ = $value; })*
        };
    }
    take! {
        IB_QP_STATE: state = from_c(&STATES, attr.qp_state)?;
        IB_QP_PORT: path.port = Port::new(device, attr.port_num)?;
        IB_QP_PKEY_INDEX: path.pkey_index = attr.pkey_index;
        IB_QP_AV: path.dlid = dlid(&attr.ah_attr, new.path.port)?;
        IB_QP_TIMEOUT: path.timeout = attr.timeout;
        IB_QP_QKEY: qkey = attr.qkey;
        IB_QP_DEST_QPN: remote_qpn = attr.dest_qp_num;
        IB_QP_SQ_PSN: send_psn = attr.sq_psn;
        IB_QP_RQ_PSN: receive_psn = attr.rq_psn;
        IB_QP_RETRY_CNT: retry_count = attr.retry_cnt;
    }
    if has(IB_QP_ALT_PATH) {
        let port = Port::new(device, attr.alt_port_num)?;
        new.alternate = Some(Path {
            port,
            pkey_index: attr.alt_pkey_index,
            dlid: dlid(&attr.alt_ah_attr, port)?,
            timeout: attr.alt_timeout,
        });
    }
    if has(IB_QP_PATH_MIG_STATE) {
        new.migration = from_c(&[(Migration::Rearm, IB_MIG_REARM)], attr.path_mig_state)?;
    }
    if has(IB_QP_PATH_MTU) && !(IB_MTU_256..=IB_MTU_2048).contains(&attr.path_mtu) {
        return Err(EINVAL);
    }
    Ok(new)
}

/// # Safety
///
/// `attr` is valid, and `qp` stays so until [`destroy`].
pub(super) unsafe extern "C" fn create(
    qp: *mut ib_qp,
    attr: *mut ib_qp_init_attr,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: The core has set the QP's device, and lends the attributes for the call.
    let (device, attr) = unsafe { ((*qp).device, &*attr) };
    from_result(|| {
        let sges = attr.cap.max_send_sge.max(attr.cap.max_recv_sge);
        if !attr.srq.is_null() || sges as usize > MAX_SGE {
            return Err(EINVAL);
        }
        let shape = Shape {
            handle: QpHandle(qp),
            kind: from_c(&KINDS, attr.qp_type)?,
            send_cq: CqHandle(attr.send_cq),
            receive_cq: CqHandle(attr.recv_cq),
            send_depth: depth(attr.cap.max_send_wr, MAX_DEPTH)?,
            receive_depth: depth(attr.cap.max_recv_wr, MAX_DEPTH)?,
            signal_all: attr.sq_sig_type == IB_SIGNAL_ALL_WR,
        };
        // SAFETY: A QP's device is valid. Only QP1 has a port before INIT.
        let new = Qp::new(shape, unsafe { port_of(device, attr.port_num.max(1)) }?)?;
        let number = admit(Object::Qp(QpHandle(qp)), |fabric| fabric.add_qp(new))?;
        // SAFETY: The QP is valid, and not in use yet.
        unsafe { (*qp).qp_num = number };
        Ok(0)
    })
}

/// # Safety
///
/// `attr` is valid.
pub(super) unsafe extern "C" fn modify(
    qp: *mut ib_qp,
    attr: *mut ib_qp_attr,
    mask: c_int,
    _: *mut ib_udata,
) -> c_int {
    // SAFETY: The core lends the attributes for the call.
    let (attr, mask) = (unsafe { &*attr }, mask as ib_qp_attr_mask);
    errno(with_fabric(|fabric| {
        let (qp, links) = fabric.qp(QpHandle(qp))?;
        let new = changed(qp.attributes, attr, mask)?;
        let [from, to] = [qp.attributes.state, new.state].map(|state| to_c(&STATES, state));
        // SAFETY: The states and the type are valid ones.
        if !unsafe { ib_modify_qp_is_ok(from, to, to_c(&KINDS, qp.shape.kind), mask) } {
            return Err(EINVAL);
        }
        qp.modify(new, links)
    }))
}

/// Reports the state and the paths.
///
/// # Safety
///
/// `attr` is valid.
pub(super) unsafe extern "C" fn query(
    qp: *mut ib_qp,
    attr: *mut ib_qp_attr,
    _: c_int,
    _: *mut ib_qp_init_attr,
) -> c_int {
    from_result(|| {
        let now = with_fabric(|fabric| fabric.qp(QpHandle(qp)).map(|(qp, _)| qp.attributes))?;
        let mut report = ib_qp_attr {
            qp_state: to_c(&STATES, now.state),
            path_mig_state: match now.migration {
                Migration::Migrated => IB_MIG_MIGRATED,
                Migration::Rearm => IB_MIG_REARM,
                Migration::Armed => IB_MIG_ARMED,
            },
            port_num: now.path.port.number.into(),
            pkey_index: now.path.pkey_index,
            timeout: now.path.timeout,
            qkey: now.qkey,
            dest_qp_num: now.remote_qpn,
            retry_cnt: now.retry_count,
            ..ib_qp_attr::default()
        };
        report.ah_attr.__bindgen_anon_1.ib.dlid = now.path.dlid;
        if let Some(alternate) = now.alternate {
            report.alt_port_num = alternate.port.number.into();
            report.alt_pkey_index = alternate.pkey_index;
            report.alt_timeout = alternate.timeout;
            report.alt_ah_attr.__bindgen_anon_1.ib.dlid = alternate.dlid;
        }
        // SAFETY: The core passes attributes that are valid for writes.
        unsafe { attr.write(report) };
        Ok(0)
    })
}

/// Attaches the QP to a multicast group, or detaches it.
///
/// # Safety
///
/// `mgid` is valid.
pub(super) unsafe extern "C" fn set_attached<const ATTACHED: bool>(
    qp: *mut ib_qp,
    mgid: *mut ib_gid,
    _: u16,
) -> c_int {
    // SAFETY: The core lends the GID for the call, and every member of the union is plain integers.
    let mgid = unsafe { (*mgid).raw };
    errno(with_fabric(|fabric| {
        fabric.qp(QpHandle(qp))?.0.set_attached(mgid, ATTACHED)
    }))
}

pub(super) extern "C" fn destroy(qp: *mut ib_qp, _: *mut ib_udata) -> c_int {
    let qp = QpHandle(qp);
    retire(Object::Qp(qp), |fabric| fabric.remove_qp(qp));
    0
}
