// SPDX-License-Identifier: GPL-2.0

//! Which paths a file may use, and what their records omit.

use kernel::prelude::*;
use rdma::{
    device::Device,
    gid::GidRef,
    os::net::Net,
    path::PathRec,
    proto::{
        ib::{
            Path,
            PathKind,
            Services, //
        },
        ucm::policy,
        wire::ServiceId, //
    },
    roce::NextHop, //
};

/// A file's device, as seen from its opener's namespace.
pub(crate) struct Reach<'a> {
    pub(crate) device: &'a Device,
    pub(crate) net: &'a Net,
}

impl Reach<'_> {
    pub(crate) fn alternate(&self, path: &Path, service_id: ServiceId) -> Result<PathRec> {
        // On RoCE no QP can have an alternate path, and `ib_cm` could not be told its source.
        if self.source(path)?.path_kind() != PathKind::Ib {
            return Err(EINVAL);
        }
        let path = path.starting_at(PathKind::Ib);
        Ok(PathRec::new(&path, service_id, [0; 6]))
    }

    /// Finds where `path` starts, if the file may use that port in that partition.
    fn source(&self, path: &Path) -> Result<GidRef> {
        let source = self.device.own_address(path.sgid, self.net);
        // Checked here, since `ib_cm` would say `ENOENT`, which stands for an unknown handle.
        source
            .filter(|it| it.port().find_pkey(path.pkey).is_ok())
            .ok_or(EINVAL)
    }

    /// Checks that the file may reach `service_id` along `path`, and finds what the record omits.
    #[inline(never)]
    pub(crate) fn route(&self, path: &Path, service_id: ServiceId) -> Result<(PathRec, GidRef)> {
        let (device, source) = (self.device, self.source(path)?);
        if policy::is_reserved(Services::only(service_id)) && !device.caller_may_forge() {
            return Err(EPERM);
        }
        let mut path = path.starting_at(source.path_kind());
        let mut dmac = [0; 6];
        if source.path_kind() != PathKind::Ib {
            if !policy::is_one_host(path.dgid) {
                return Err(EINVAL);
            }
            let next_hop = NextHop::of(&path, &source)?;
            dmac = next_hop.mac;
            if path.hop_limit == 0 {
                path.hop_limit = next_hop.hop_limit;
            }
        }
        Ok((PathRec::new(&path, service_id, dmac), source))
    }
}
