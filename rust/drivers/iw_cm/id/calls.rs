// SPDX-License-Identifier: GPL-2.0

//! What a consumer can ask of an id. Context: may sleep.
//!
//! A call begins under the lock, goes to the provider without it, since the provider may raise
//! events from within, and finishes under the lock again.

use crate::{
    abi::{
        End,
        Handle,
        Params, //
    },
    backlog::Backlog,
    id::{
        Id,
        Inner, //
    },
    manager::Lease,
    mapper::Mapping,
    order::{
        host,
        TurnReservation, //
    },
    sysctl::DEFAULT_BACKLOG, //
};
use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc,
        SpinLockIrqGuard, //
    },
};
use rdma::{
    addr::SockaddrStorage,
    bindings::{
        IB_ACCESS_REMOTE_READ,
        IB_ACCESS_REMOTE_WRITE, //
    },
    device::Device,
    iw_cm::Provider,
    proto::iw::{
        Call,
        Ending,
        State,
        WrongState, //
    },
    verbs::{
        Attr,
        QpAttr,
        QpState, //
    },
};

impl Id {
    /// Creates an idle id for a consumer.
    pub(crate) fn create(device: &Device) -> Result<Arc<Self>> {
        let provider = Provider::new(device)?;
        let id = Self::unowned(Lease::new()?, &provider, None)?;
        id.attach(provider);
        Ok(id)
    }

    /// Context: any.
    pub(crate) fn state(&self) -> State {
        self.inner.lock().machine.state()
    }

    /// Returns what the QP needs to enter `state`.
    ///
    /// Context: any.
    pub(crate) fn qp_attr(&self, state: QpState) -> Result<QpAttr> {
        let access = Attr::AccessFlags((IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ) as c_int);
        match state {
            _ if !self.inner.lock().machine.admits_qp() => Err(EINVAL),
            QpState::Init | QpState::Rtr => Ok(QpAttr::to(state).with(access)),
            // The provider makes this move itself.
            QpState::Rts => Ok(QpAttr::within(state)),
            _ => Err(EINVAL),
        }
    }

    pub(crate) fn listen(self: &Arc<Self>, backlog: i32) -> Result {
        let provider = self.provider()?;
        let length = match backlog {
            0 => DEFAULT_BACKLOG.load(Relaxed),
            _ => backlog,
        };
        let backlog = Backlog::new(length.try_into()?, &self.manager, &provider)?;
        self.begin(Call::Listen)?.backlog = Some(backlog);
        let result = self
            .map(&provider, Call::Listen)
            .and_then(|()| Handle::listen(self, &provider, length));
        self.finish(&provider, result)
    }

    pub(crate) fn connect(self: &Arc<Self>, params: Params<'_>) -> Result {
        let provider = self.provider()?;
        let qp = provider.find_qp(params.qpn())?;
        self.begin(Call::Connect)?.qp = Some(qp);
        let result = self
            .map(&provider, Call::Connect)
            .and_then(|()| Handle::connect(self, &provider, params));
        self.finish(&provider, result)
    }

    pub(crate) fn accept(self: &Arc<Self>, params: Params<'_>) -> Result {
        let provider = self.provider()?;
        let qp = provider.find_qp(params.qpn())?;
        // Not charged: it lasts only for the call, and events wait meanwhile.
        let room = TurnReservation::new(GFP_KERNEL)?;
        self.begin(Call::Accept)?.qp = Some(qp);
        // siw replies before it is ready for data, and never reads what comes in between. So a
        // client on this host, whose peer we are, does not hear the reply until the call is over.
        let this_host = host(&self.handle.address(End::MappedLocal));
        let turn = self.manager.hold_back(room, this_host, self);
        let result = self.finish(&provider, Handle::accept(self, &provider, params));
        self.manager.end_turn(turn);
        result
    }

    pub(crate) fn reject(self: &Arc<Self>, private_data: &[u8]) -> Result {
        let provider = self.provider()?;
        drop(self.begin(Call::Reject)?);
        self.finish(&provider, Handle::reject(self, &provider, private_data))
    }

    pub(crate) fn disconnect(self: &Arc<Self>, abrupt: bool) -> Result {
        let provider = self.provider()?;
        let mut inner = self.lock_settled();
        let ending = inner.machine.disconnect(abrupt).map_err(errno)?;
        self.trace_move(&mut inner);
        if ending != Ending::Nothing {
            // A reference of our own: the peer's close releases the id's at any moment.
            let qp = inner.qp.clone();
            drop(inner);
            self.changed.notify_all();
            self.end(ending, &provider, qp);
        }
        Ok(())
    }

    fn begin(&self, call: Call) -> Result<SpinLockIrqGuard<'_, Inner>> {
        let mut inner = self.inner.lock();
        inner.machine.begin(call).map_err(errno)?;
        self.trace_move(&mut inner);
        Ok(inner)
    }

    fn finish(self: &Arc<Self>, provider: &Provider, result: Result) -> Result {
        let mut inner = self.inner.lock();
        inner.machine.finish(result.is_ok());
        let undone = result
            .is_err()
            .then(|| (inner.qp.take(), inner.mapping.take(), inner.backlog.take()));
        self.settle(&mut inner);
        drop(inner);
        if let Some((_qp, _mapping, Some(backlog))) = undone {
            backlog.refuse_all(provider);
        }
        result
    }

    /// Fills in the addresses for the provider: the consumer's, unless the port mapper has others.
    fn map(&self, provider: &Provider, call: Call) -> Result {
        let handle = &self.handle;
        let (local, remote) = (handle.address(End::Local), handle.address(End::Remote));
        let peer = (call == Call::Connect).then_some(&remote);
        let mapping = Mapping::new(&self.manager, provider, &local, peer)?;

        let mapped_local = mapping.as_ref().map(Mapping::local);
        let mapped_remote = mapping.as_ref().and_then(Mapping::remote);
        self.set_mapped(End::MappedLocal, mapped_local, &local);
        self.set_mapped(End::MappedRemote, mapped_remote, &remote);
        handle.set_is_mapped(mapping.is_some());
        self.inner.lock().mapping = mapping;
        Ok(())
    }

    /// Out of line, so that its copies are off the stack while the daemon is asked.
    #[inline(never)]
    fn set_mapped(&self, end: End, mapped: Option<SocketAddr>, named: &SockaddrStorage) {
        self.handle
            .set_address(end, mapped.map_or(*named, SockaddrStorage::from));
    }
}

fn errno(_: WrongState) -> Error {
    EINVAL
}
