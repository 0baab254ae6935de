// SPDX-License-Identifier: GPL-2.0

//! What a consumer can set on an id. Context: any, unless stated.

use crate::{
    abi::{
        parameters,
        Lower,
        QpType, //
    },
    id::Id, //
};
use kernel::prelude::*;
use rdma::{
    bindings::{
        RDMA_NODE_IB_CA,
        RDMA_NODE_RNIC,
        RDMA_NODE_UNSPECIFIED, //
    },
    device::Device,
    proto::{
        cma::State,
        ib::Timeout, //
    },
};

/// When a connected QP enters INIT.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum InitTime {
    #[default]
    OnCreate,
    OnConnect,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub(crate) tos: Option<u8>,
    pub(crate) ack_timeout: Option<u8>,
    pub(crate) min_rnr_timer: Option<u8>,
    pub(crate) reusable: bool,
    pub(crate) family_only: Option<bool>,
    pub(crate) init_time: InitTime,
    /// Whether the consumer is told of alternate paths.
    pub(crate) knows_migration: bool,
    pub(crate) backlog: c_int,
    node_type: Option<u8>,
    cm_timeout: Option<Timeout>,
}

impl Options {
    /// Returns the options that the id of a request gets from its listener.
    pub(crate) fn for_request(&self) -> Self {
        Self {
            init_time: self.init_time,
            knows_migration: self.knows_migration,
            cm_timeout: self.cm_timeout,
            ..Self::default()
        }
    }

    /// Returns the timeout chosen for the id, or else for the system if that has been changed.
    pub(crate) fn chosen_timeout(&self) -> Option<Timeout> {
        let (response, retries) = (parameters::response_timeout(), parameters::max_retries());
        let system = Timeout::new(response as u8, retries as u8);
        self.cm_timeout
            .or(system.filter(|&it| it != Timeout::USUAL))
    }

    /// Returns whether the id may be bound to `device`.
    pub(crate) fn allow(&self, device: &Device) -> bool {
        self.node_type.is_none_or(|only| only == device.node_type())
    }
}

impl Id {
    pub(crate) fn options(&self) -> Options {
        self.inner.lock().options
    }

    /// Changes the options, if the state is one that `allows` it.
    fn configure(&self, allows: impl Fn(State) -> bool, set: impl FnOnce(&mut Options)) -> Result {
        let mut inner = self.inner.lock();
        if !allows(inner.machine.state()) {
            return Err(EINVAL);
        }
        set(&mut inner.options);
        Ok(())
    }

    pub(crate) fn set_tos(&self, tos: u8) {
        self.inner.lock().options.tos = Some(tos);
        self.handle.show_tos(tos);
    }

    pub(crate) fn set_ack_timeout(&self, timeout: u8) -> Result {
        let sends = [QpType::RC, QpType::XRC_INITIATOR].contains(&self.handle.qp_type());
        self.configure(|_| sends, |it| it.ack_timeout = Some(timeout))
    }

    pub(crate) fn set_cm_timeout(&self, response: u8, retries: u8) -> Result {
        self.inner.lock().options.cm_timeout = Some(Timeout::new(response, retries).ok_or(EINVAL)?);
        self.pass_timeout_down();
        Ok(())
    }

    /// Has a chosen timeout prevail over that of the REQ, once the peer's REQ or REP is there.
    pub(crate) fn pass_timeout_down(&self) {
        let Some(timeout) = self.options().chosen_timeout() else {
            return;
        };
        if let Some(Lower::Ib(lower)) = self.lower.borrow().as_deref() {
            lower.set_timeout(timeout);
        }
    }

    pub(crate) fn set_min_rnr_timer(&self, timer: u8) -> Result {
        let receives = [QpType::RC, QpType::XRC_TARGET].contains(&self.handle.qp_type());
        self.configure(
            |_| receives && timer < 32,
            |it| it.min_rnr_timer = Some(timer),
        )
    }

    /// Others may have come to share the port, so this cannot be taken back once the id is bound.
    pub(crate) fn set_reusable(&self, reusable: bool) -> Result {
        let allows = |state| state == State::Idle || (reusable && state != State::Listen);
        self.configure(allows, |it| it.reusable = reusable)
    }

    pub(crate) fn set_family_only(&self, only: bool) -> Result {
        let allows = |state| matches!(state, State::Idle | State::AddrBound);
        self.configure(allows, |it| it.family_only = Some(only))
    }

    pub(crate) fn restrict_node_type(&self, node_type: u8) -> Result {
        let only = match u32::from(node_type) {
            RDMA_NODE_UNSPECIFIED => None,
            RDMA_NODE_IB_CA | RDMA_NODE_RNIC => Some(node_type),
            _ => return Err(EINVAL),
        };
        self.configure(|state| state == State::Idle, |it| it.node_type = only)
            .map_err(|_| EALREADY)
    }

    /// Context: may sleep.
    pub(crate) fn set_init_time(&self, time: InitTime) -> Result {
        let slot = self.handle.lock_qp();
        let has_qp = slot.is_filled();
        self.configure(|_| !has_qp, |it| it.init_time = time)
    }
}
