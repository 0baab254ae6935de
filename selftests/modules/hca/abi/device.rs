// SPDX-License-Identifier: GPL-2.0

//! Registering a device, and the verbs that describe it.

use super::{
    bindings::*,
    buffer::MAX_SGE,
    cq,
    errno,
    post,
    qp,
    with_fabric,
    MAX_COMPLETIONS,
    MAX_DEPTH, //
};
use crate::{
    packet::{
        MAD_SIZE,
        MAX_MESSAGE, //
    },
    topology::{
        is_omni_path,
        node_guid,
        whole_lid,
        Port,
        DEVICES,
        PKEYS,
        PORTS,
        SM_LID,
        SUBNET_PREFIX, //
    },
};
use kernel::{
    error::to_result,
    prelude::*,
    str::CString, //
};

/// # Invariants
///
/// It owns a registered device.
pub(crate) struct Device(*mut ib_device);

// SAFETY: Any thread may unregister a device.
unsafe impl Send for Device {}
// SAFETY: `ib_dispatch_event` is thread-safe.
unsafe impl Sync for Device {}

impl Device {
    /// Context: may sleep.
    pub(crate) fn register(module: &'static ThisModule, index: u8) -> Result<Self> {
        let name = CString::try_from_fmt(fmt!("hca{index}"))?;
        // SAFETY: The size is large enough, and the first namespace is always there.
        let device = unsafe { _ib_alloc_device(size_of::<ib_device>(), &raw mut init_net) };
        if device.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: Nobody else knows the device yet. The operations and the name are copied.
        let registered = to_result(unsafe {
            (*device).node_type = RDMA_NODE_IB_CA as u8;
            (*device).node_guid = node_guid(index).to_be();
            (*device).phys_port_cnt = PORTS.into();
            (*device).num_comp_vectors = 1;
            ib_set_device_ops(device, &operations(module));
            ib_register_device(device, name.as_char_ptr(), core::ptr::null_mut())
        });
        // SAFETY: A device that failed to register is still ours.
        registered.inspect_err(|_| unsafe { ib_dealloc_device(device) })?;
        // INVARIANT: It has just been registered.
        Ok(Self(device))
    }

    /// Tells the clients that a port has come up or gone down.
    ///
    /// Context: any.
    pub(crate) fn announce(&self, port: Port, up: bool) {
        let mut event = ib_event {
            device: self.0,
            event: if up {
                IB_EVENT_PORT_ACTIVE
            } else {
                IB_EVENT_PORT_ERR
            },
            ..ib_event::default()
        };
        event.element.port_num = port.number.into();
        // SAFETY: The device is registered by the invariant, and the event is copied.
        unsafe { ib_dispatch_event(&event) };
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: The device is registered by the invariant.
        unsafe { ib_unregister_device(self.0) };
        // SAFETY: With no `dealloc_driver`, it is still ours.
        unsafe { ib_dealloc_device(self.0) };
    }
}

fn operations(module: &'static ThisModule) -> ib_device_ops {
    ib_device_ops {
        owner: module.as_ptr().cast(),
        query_device: Some(query_device),
        query_port: Some(query_port),
        get_port_immutable: Some(get_port_immutable),
        modify_port: Some(modify_port),
        query_gid: Some(query_gid),
        query_pkey: Some(query_pkey),
        alloc_ucontext: Some(alloc_ucontext),
        alloc_pd: Some(keep_nothing_for_pd),
        dealloc_pd: Some(keep_nothing_for_pd),
        get_dma_mr: Some(get_dma_mr),
        reg_user_mr: Some(reg_user_mr),
        dereg_mr: Some(dereg_mr),
        create_cq: Some(cq::create),
        destroy_cq: Some(cq::destroy),
        poll_cq: Some(cq::poll),
        req_notify_cq: Some(cq::arm),
        create_qp: Some(qp::create),
        modify_qp: Some(qp::modify),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        attach_mcast: Some(qp::set_attached::<true>),
        detach_mcast: Some(qp::set_attached::<false>),
        create_ah: Some(post::create_ah),
        query_ah: Some(post::query_ah),
        destroy_ah: Some(post::destroy_ah),
        post_send: Some(post::send),
        post_recv: Some(post::receive),
        size_ib_ah: size_of::<post::Ah>(),
        size_ib_cq: size_of::<ib_cq>(),
        size_ib_pd: size_of::<ib_pd>(),
        size_ib_qp: size_of::<ib_qp>(),
        size_ib_ucontext: size_of::<ib_ucontext>(),
        ..ib_device_ops::default()
    }
}

/// # Safety
///
/// `device` is valid.
pub(super) unsafe fn port_of(device: *mut ib_device, number: u32) -> Result<Port> {
    // SAFETY: The device is valid, and its GUID is fixed.
    let guid = u64::from_be(unsafe { (*device).node_guid });
    let index = (0..DEVICES).find(|index| node_guid(*index) == guid);
    Port::new(index.ok_or(ENODEV)?, number)
}

/// Stores what `describe` says of a port.
///
/// # Safety
///
/// `device` and `to` are valid.
unsafe fn report<T>(
    device: *mut ib_device,
    number: u32,
    to: *mut T,
    describe: impl FnOnce(Port) -> Result<T>,
) -> c_int {
    // SAFETY: The device is valid for the call.
    let description = unsafe { port_of(device, number) }.and_then(describe);
    // SAFETY: `to` is valid for writes.
    errno(description.map(|it| unsafe { to.write(it) }))
}

/// # Safety
///
/// `device` and `attr` are valid.
unsafe extern "C" fn query_device(
    device: *mut ib_device,
    attr: *mut ib_device_attr,
    _: *mut ib_udata,
) -> c_int {
    let describe = |port: Port| {
        Ok(ib_device_attr {
            sys_image_guid: node_guid(port.device).to_be(),
            device_cap_flags: IB_DEVICE_AUTO_PATH_MIG as u64,
            kernel_cap_flags: IBK_LOCAL_DMA_LKEY.into(),
            max_qp: 1 << 16,
            max_cq: 1 << 16,
            max_pd: 1 << 16,
            max_ah: 1 << 16,
            max_qp_wr: MAX_DEPTH.into(),
            max_cqe: MAX_COMPLETIONS.into(),
            max_send_sge: MAX_SGE as u32,
            max_recv_sge: MAX_SGE as u32,
            max_pkeys: PKEYS as u16,
            ..ib_device_attr::default()
        })
    };
    // SAFETY: The core passes a valid device, and room for its attributes.
    unsafe { report(device, 1, attr, describe) }
}

/// # Safety
///
/// `device` and `attr` are valid.
unsafe extern "C" fn query_port(
    device: *mut ib_device,
    port: u32,
    attr: *mut ib_port_attr,
) -> c_int {
    let describe = |port: Port| {
        let (state, phys_state) = match with_fabric(|fabric| fabric.links.is_up(port)) {
            true => (IB_PORT_ACTIVE, IB_PORT_PHYS_STATE_LINK_UP),
            false => (IB_PORT_DOWN, IB_PORT_PHYS_STATE_POLLING),
        };
        Ok(ib_port_attr {
            state,
            phys_state: phys_state as u8,
            subnet_prefix: SUBNET_PREFIX,
            lid: whole_lid(port.lid()),
            sm_lid: SM_LID.into(),
            gid_tbl_len: 1,
            pkey_tbl_len: PKEYS as u16,
            max_mtu: IB_MTU_2048,
            active_mtu: IB_MTU_2048,
            max_msg_sz: MAX_MESSAGE as u32,
            active_width: IB_WIDTH_4X as u8,
            active_speed: IB_SPEED_SDR as u16,
            ..ib_port_attr::default()
        })
    };
    // SAFETY: The core passes a valid device, and room for the port's attributes.
    unsafe { report(device, port, attr, describe) }
}

/// # Safety
///
/// `device` and `immutable` are valid.
unsafe extern "C" fn get_port_immutable(
    device: *mut ib_device,
    port: u32,
    immutable: *mut ib_port_immutable,
) -> c_int {
    let wide_lids = u32::from(is_omni_path()) * RDMA_CORE_CAP_OPA_AH;
    let description = ib_port_immutable {
        pkey_tbl_len: PKEYS as c_int,
        gid_tbl_len: 1,
        // The addresses are fixed, so there is no QP0.
        core_cap_flags: (RDMA_CORE_PORT_IBA_IB & !RDMA_CORE_CAP_IB_SMI) | wide_lids,
        max_mad_size: MAD_SIZE as u32,
    };
    // SAFETY: The core passes a valid device, and room for the description.
    unsafe { report(device, port, immutable, |_| Ok(description)) }
}

/// # Safety
///
/// `device` and `gid` are valid.
unsafe extern "C" fn query_gid(
    device: *mut ib_device,
    port: u32,
    index: c_int,
    gid: *mut ib_gid,
) -> c_int {
    let describe = |port: Port| {
        (index == 0)
            .then(|| ib_gid { raw: port.gid() })
            .ok_or(EINVAL)
    };
    // SAFETY: The core passes a valid device, and room for a GID.
    unsafe { report(device, port, gid, describe) }
}

/// # Safety
///
/// `device` and `pkey` are valid.
unsafe extern "C" fn query_pkey(
    device: *mut ib_device,
    port: u32,
    index: u16,
    pkey: *mut u16,
) -> c_int {
    // SAFETY: The core passes a valid device, and room for a key.
    unsafe { report(device, port, pkey, |port| port.pkey(index)) }
}

/// Nobody reads the capability mask, but a port that cannot change it gets no CM.
extern "C" fn modify_port(_: *mut ib_device, _: u32, _: c_int, _: *mut ib_port_modify) -> c_int {
    0
}

extern "C" fn keep_nothing_for_pd(_: *mut ib_pd, _: *mut ib_udata) -> c_int {
    0
}

/// There are no user verbs, but a device without this gets no node from `ib_ucm`.
extern "C" fn alloc_ucontext(_: *mut ib_ucontext, _: *mut ib_udata) -> c_int {
    EOPNOTSUPP.to_errno()
}

// There are no memory regions, but `ib_core` hides a device without these from kernel clients.

extern "C" fn get_dma_mr(_: *mut ib_pd, _: c_int) -> *mut ib_mr {
    EOPNOTSUPP.to_ptr()
}

extern "C" fn reg_user_mr(
    _: *mut ib_pd,
    _: u64,
    _: u64,
    _: u64,
    _: c_int,
    _: *mut ib_dmah,
    _: *mut ib_udata,
) -> *mut ib_mr {
    EOPNOTSUPP.to_ptr()
}

extern "C" fn dereg_mr(_: *mut ib_mr, _: *mut ib_udata) -> c_int {
    EOPNOTSUPP.to_errno()
}
