// SPDX-License-Identifier: GPL-2.0

//! The ports of devices, and which of them has an address. Context: any.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    }, //
};
use rdma::{
    bindings::RDMA_DRIVER_RXE,
    device::{
        self,
        DeviceKey, //
    },
    gid::GidRef,
    os::net::{
        Net,
        NetDevice, //
    },
    proto::{
        cma::{
            Ends,
            Link, //
        },
        ib::PathKind, //
    },
};

/// Asking for a port's MTU can take a command to its firmware, so not every request does.
const MTU_LIFETIME: Delta = Delta::from_secs(1);

/// Where an id and its peer are, as far as that is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Addressing {
    pub(crate) ends: Ends,
    pub(crate) link: Link,
}

/// What the administrator can set for a port.
#[derive(Clone, Copy)]
pub(crate) struct Defaults {
    pub(crate) kind: PathKind,
    pub(crate) tos: u8,
}

#[pin_data]
pub(crate) struct Port {
    pub(crate) hardware: device::Port,
    pub(crate) serial: u64,
    #[pin]
    defaults: SpinLockIrq<Defaults>,
    /// The MTU of an InfiniBand link, and when it was asked for.
    #[pin]
    mtu: SpinLockIrq<Option<(u8, Instant<Monotonic>)>>,
}

/// An id's place on a device.
#[derive(Clone)]
pub(crate) struct DeviceAttachment {
    pub(crate) port: Arc<Port>,
    /// Whether the id stands for the whole device, so that `port` is merely its first.
    pub(crate) every_port: bool,
    /// The local address, unless the port was not found by it.
    pub(crate) source: Option<GidRef>,
    /// The port's default when the id came to it.
    pub(crate) kind: PathKind,
}

impl DeviceAttachment {
    pub(crate) fn on(port: &Arc<Port>) -> Self {
        Self {
            port: port.clone(),
            every_port: false,
            source: None,
            kind: port.defaults().kind,
        }
    }

    pub(crate) fn hardware(&self) -> &device::Port {
        &self.port.hardware
    }
}

impl Port {
    /// Context: may sleep.
    pub(crate) fn new(hardware: device::Port, serial: u64) -> Result<Arc<Self>> {
        let mut roce = [PathKind::RoceV2, PathKind::RoceV1].into_iter();
        let kind = roce
            .find(|&kind| hardware.supports(kind))
            .unwrap_or_default();
        let port = pin_init!(Self {
            hardware,
            serial,
            defaults <- new_spinlock_irq!(Defaults { kind, tos: 0 }, "rdma_cm::defaults"),
            mtu <- new_spinlock_irq!(None, "rdma_cm::mtu"),
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    pub(crate) fn device_key(&self) -> DeviceKey {
        self.hardware.device().key()
    }

    pub(crate) fn defaults(&self) -> Defaults {
        *self.defaults.lock()
    }

    /// Returns the MTU of an InfiniBand link. Omni-Path reports less than it can take.
    ///
    /// Context: may sleep.
    pub(crate) fn active_mtu(&self) -> Option<u8> {
        (!self.hardware.is_opa()).then_some(())?;
        let known = self.mtu.lock().filter(|it| it.1.elapsed() < MTU_LIFETIME);
        known.map(|it| it.0).or_else(|| {
            let mtu = self.hardware.active_mtu().ok().filter(|&it| it != 0)?;
            *self.mtu.lock() = Some((mtu, Instant::now()));
            Some(mtu)
        })
    }

    pub(crate) fn set_default_kind(&self, mut kind: PathKind) -> Result {
        // InfiniBand and RoCE v1 go by one name.
        if kind == PathKind::Ib && self.hardware.supports(PathKind::RoceV1) {
            kind = PathKind::RoceV1;
        }
        if !self.hardware.supports(kind) {
            return Err(EINVAL);
        }
        self.defaults.lock().kind = kind;
        Ok(())
    }

    pub(crate) fn set_default_tos(&self, tos: u8) {
        self.defaults.lock().tos = tos;
    }

    /// Returns an attachment on this port, if it has the local address.
    pub(crate) fn attachment_for(
        self: &Arc<Self>,
        net: &Net,
        addressing: &Addressing,
    ) -> Option<DeviceAttachment> {
        let (port, link) = (&self.hardware, &addressing.link);
        if !port.device().is_visible_in(net) || port.is_infiniband() != link.is_infiniband() {
            return None;
        }
        let mut attachment = DeviceAttachment::on(self);
        attachment.source = Some(if port.cap_iw_cm() {
            self.iwarp_source(net, link)?
        } else if port.is_roce() {
            self.roce_source(net, addressing, attachment.kind)?
        } else {
            GidRef::find(port, link.source_gid(), PathKind::Ib, None).ok()?
        });
        Some(attachment)
    }

    /// An iWARP port has one GID, which stands for its net device and the VLANs on that.
    fn iwarp_source(&self, net: &Net, link: &Link) -> Option<GidRef> {
        let source = GidRef::first(&self.hardware).ok()?;
        let (own, wanted) = (source.net_device()?, net.device(link.interface)?);
        let parent = |device: &NetDevice| device.vlan_parent().map(NetDevice::index);
        let related = own.index() == wanted.index()
            || parent(&wanted) == Some(own.index())
            || parent(&own) == Some(wanted.index());
        (related && own.net_key() == net.key()).then_some(source)
    }

    fn roce_source(&self, net: &Net, addressing: &Addressing, kind: PathKind) -> Option<GidRef> {
        // Only soft RoCE can run on anything but Ethernet.
        let soft = self.hardware.device().driver() == RDMA_DRIVER_RXE;
        let interface = match (addressing.link.hardware, soft) {
            (Link::ETHERNET, _) | (Link::BARE_IP, true) => {
                Some(net.device(addressing.link.interface)?)
            }
            (_, true) => None,
            (_, false) => return None,
        };
        let gid = addressing.ends.local.roce_gid()?;
        GidRef::find(&self.hardware, gid, kind, interface.as_deref()).ok()
    }
}
