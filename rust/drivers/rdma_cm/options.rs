// SPDX-License-Identifier: GPL-2.0

//! What a consumer can set on an id. Context: any.

use crate::abi::parameters;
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
        ib::Timeout,
        liveness::PeerTimeout, //
    },
    verbs::QpType, //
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
    pub(crate) peer_timeout: PeerTimeout,
    /// Whether it is bound to its address alone, and not to the device that has that.
    pub(crate) freebind: bool,
    node_type: Option<u8>,
    cm_timeout: Option<Timeout>,
}

impl Options {
    /// Returns the options that the id of a request gets from its listener. `is_classless` means
    /// that the request is on RoCE, and leaves the traffic class open.
    pub(crate) fn for_request(&self, is_classless: bool) -> Self {
        Self {
            tos: self.tos.filter(|_| is_classless),
            ack_timeout: self.ack_timeout,
            peer_timeout: self.peer_timeout,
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

    pub(crate) fn set_ack_timeout(&mut self, qp_type: QpType, timeout: u8) -> Result {
        require([QpType::RC, QpType::XRC_INI].contains(&qp_type))?;
        self.ack_timeout = Some(timeout);
        Ok(())
    }

    pub(crate) fn set_min_rnr_timer(&mut self, qp_type: QpType, timer: u8) -> Result {
        require([QpType::RC, QpType::XRC_TGT].contains(&qp_type) && timer < 32)?;
        self.min_rnr_timer = Some(timer);
        Ok(())
    }

    pub(crate) fn set_cm_timeout(&mut self, response: u8, retries: u8) -> Result {
        self.cm_timeout = Some(Timeout::new(response, retries).ok_or(EINVAL)?);
        Ok(())
    }

    /// Others may have come to share the port, so this cannot be taken back once the id is bound.
    pub(crate) fn set_reuseaddr(&mut self, state: State, reusable: bool) -> Result {
        require(state == State::Idle || (reusable && state != State::Listen))?;
        self.reusable = reusable;
        Ok(())
    }

    pub(crate) fn set_freebind(&mut self, state: State, on: u32) -> Result {
        require(state == State::Idle && on <= 1)?;
        self.freebind = on != 0;
        Ok(())
    }

    pub(crate) fn set_afonly(&mut self, state: State, only: bool) -> Result {
        require(matches!(state, State::Idle | State::AddrBound))?;
        self.family_only = Some(only);
        Ok(())
    }

    pub(crate) fn restrict_node_type(&mut self, state: State, node_type: u8) -> Result {
        let only = match u32::from(node_type) {
            RDMA_NODE_UNSPECIFIED => None,
            RDMA_NODE_IB_CA | RDMA_NODE_RNIC => Some(node_type),
            _ => return Err(EINVAL),
        };
        require(state == State::Idle).map_err(|_| EALREADY)?;
        self.node_type = only;
        Ok(())
    }

    pub(crate) fn keep_to_kind_of(&mut self, device: &Device) {
        self.node_type = Some(device.node_type());
    }

    /// Returns whether the id may be bound to `device`.
    pub(crate) fn allow(&self, device: &Device) -> bool {
        self.node_type.is_none_or(|only| only == device.node_type())
    }
}

fn require(allowed: bool) -> Result {
    allowed.then_some(()).ok_or(EINVAL)
}
