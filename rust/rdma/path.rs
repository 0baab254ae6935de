// SPDX-License-Identifier: GPL-2.0

//! Path records.
//!
//! C header: `include/rdma/ib_sa.h`

use crate::{
    bindings,
    device::Port,
    gid,
    proto::{
        ib::{
            Path,
            PathKind, //
        },
        time::TimeCode,
        uapi::{
            shared,
            Plain, //
        },
        wire::ServiceId, //
    },
};
use kernel::prelude::*;

/// What a path is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathRole {
    /// Connection messages, and data too unless there are paths for it.
    Management,
    /// Data from the peer.
    Inbound,
    /// Data to the peer.
    Outbound,
}

/// A path as the RDMA core and its users exchange it.
///
/// # Invariants
///
/// `rec_type` names the member of the union that is initialised; an unknown type stands for `ib`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct PathRec(bindings::sa_path_rec);

impl PathRec {
    /// Creates the record of a path that a request for `service_id` named.
    ///
    /// `dmac` is the next hop on RoCE, and otherwise unused.
    ///
    /// Context: any.
    #[inline]
    pub fn new(path: &Path, service_id: ServiceId, dmac: [u8; 6]) -> Self {
        let exactly = bindings::IB_SA_EQ as u8;
        let mut rec = bindings::sa_path_rec {
            dgid: gid::to_raw(path.dgid),
            sgid: gid::to_raw(path.sgid),
            service_id: service_id.0.to_be(),
            flow_label: path.flow_label.to_be(),
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
            reversible: 1,
            pkey: path.pkey.to_be(),
            sl: path.sl,
            mtu_selector: exactly,
            mtu: path.mtu,
            rate_selector: exactly,
            rate: path.rate,
            packet_life_time_selector: exactly,
            packet_life_time: path.packet_life.get(),
            rec_type: rec_type(path.kind),
            ..Default::default()
        };
        let link = &mut rec.__bindgen_anon_1;
        match path.kind {
            PathKind::Ib => {
                link.ib.slid = (path.slid as u16).to_be();
                link.ib.dlid = (path.dlid as u16).to_be();
            }
            PathKind::Opa => {
                link.opa.slid = path.slid.to_be();
                link.opa.dlid = path.dlid.to_be();
            }
            PathKind::RoceV1 | PathKind::RoceV2 => link.roce.dmac = dmac,
        }
        // INVARIANT: The union started as zeros, which suit every member.
        Self(rec)
    }

    /// Borrows a C record, unless the pointer is null.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// If `rec` is not null, it must be filled in as its `rec_type` says and not change for `'a`.
    pub unsafe fn from_raw<'a>(rec: *const bindings::sa_path_rec) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { rec.cast::<Self>().as_ref() }
    }

    /// Returns the C record.
    ///
    /// Context: any.
    pub fn as_raw(&mut self) -> *mut bindings::sa_path_rec {
        &mut self.0
    }

    /// Makes this a RoCE path, whose route is known to lead through `dmac`.
    ///
    /// Context: any.
    #[inline]
    pub fn set_next_hop(&mut self, kind: PathKind, dmac: [u8; 6]) {
        // INVARIANT: The bytes that are not set are zeros, which suit every member.
        self.0.rec_type = rec_type(kind);
        self.0.__bindgen_anon_1 = Default::default();
        self.0.__bindgen_anon_1.roce.route_resolved = true;
        self.0.__bindgen_anon_1.roce.dmac = dmac;
    }

    /// Returns the service that the path is for.
    ///
    /// Context: any.
    pub fn service_id(&self) -> ServiceId {
        ServiceId(u64::from_be(self.0.service_id))
    }

    /// Returns the `enum ib_mtu`.
    ///
    /// Context: any.
    pub fn mtu(&self) -> u8 {
        self.0.mtu
    }

    /// Returns the traffic class.
    ///
    /// Context: any.
    pub fn traffic_class(&self) -> u8 {
        self.0.traffic_class
    }

    /// Returns what a path from the subnet administrator may be used for, if it says.
    ///
    /// Context: any.
    fn role(&self) -> Option<PathRole> {
        let has = |flag: u32| self.0.flags & flag != 0;
        if self.0.flags == 0 || has(bindings::IB_PATH_GMP) {
            Some(PathRole::Management)
        } else if has(bindings::IB_PATH_INBOUND) {
            Some(PathRole::Inbound)
        } else {
            has(bindings::IB_PATH_OUTBOUND).then_some(PathRole::Outbound)
        }
    }

    /// Returns what the connection protocol needs of the record.
    ///
    /// Context: any.
    #[inline]
    pub fn path(&self) -> Path {
        let rec = &self.0;
        let (kind, slid, dlid) = match rec.rec_type {
            bindings::SA_PATH_REC_TYPE_ROCE_V1 => (PathKind::RoceV1, 0, 0),
            bindings::SA_PATH_REC_TYPE_ROCE_V2 => (PathKind::RoceV2, 0, 0),
            bindings::SA_PATH_REC_TYPE_OPA => {
                // SAFETY: By the invariant this is the member in use.
                let opa = unsafe { rec.__bindgen_anon_1.opa };
                (
                    PathKind::Opa,
                    u32::from_be(opa.slid),
                    u32::from_be(opa.dlid),
                )
            }
            _ => {
                // SAFETY: By the invariant this is the member in use.
                let ib = unsafe { rec.__bindgen_anon_1.ib };
                let lid = |lid| u32::from(u16::from_be(lid));
                (PathKind::Ib, lid(ib.slid), lid(ib.dlid))
            }
        };
        Path {
            kind,
            sgid: gid::from_raw(rec.sgid),
            dgid: gid::from_raw(rec.dgid),
            slid,
            dlid,
            flow_label: u32::from_be(rec.flow_label),
            hop_limit: rec.hop_limit,
            traffic_class: rec.traffic_class,
            pkey: u16::from_be(rec.pkey),
            sl: rec.sl,
            mtu: rec.mtu,
            rate: rec.rate,
            packet_life: TimeCode::new(rec.packet_life_time),
        }
    }
}

/// To and from user space, which knows only InfiniBand's form of a record. Context: any.
impl PathRec {
    /// Reads a record as the subnet administrator has it, for a path from `port`.
    #[doc(alias = "ib_sa_unpack_path")]
    pub fn unpack(packed: [u8; 64], port: &Port) -> Self {
        let mut packed = Packed(packed);
        let mut rec = bindings::sa_path_rec {
            rec_type: bindings::SA_PATH_REC_TYPE_IB,
            ..Default::default()
        };
        // SAFETY: The packed record is whole and aligned, and `rec` is writable.
        unsafe { bindings::ib_sa_unpack_path(packed.0.as_mut_ptr().cast(), &mut rec) };
        let mut converted = rec;
        if port.is_opa() {
            // SAFETY: Both are initialised.
            unsafe { bindings::sa_convert_path_ib_to_opa(&mut converted, &mut rec) };
        }
        // INVARIANT: The union started as zeros, which suit every member.
        Self(converted)
    }

    fn without_opa(mut self) -> Self {
        let mut converted = self;
        // SAFETY: Both are initialised. This leaves any other kind of record alone.
        unsafe { bindings::sa_convert_path_opa_to_ib(converted.as_raw(), self.as_raw()) };
        converted
    }

    /// Undoes [`PathRec::unpack`].
    #[doc(alias = "ib_sa_pack_path")]
    pub fn pack(self) -> [u8; 64] {
        // The core's function goes by a table, and takes twenty times as long.
        let rec = self.without_opa().0;
        // SAFETY: Every member of the union is initialised at least as far as this one goes.
        let ib = unsafe { rec.__bindgen_anon_1.ib };
        let flow = u32::from_be(rec.flow_label) & 0xf_ffff;
        let routing = (u32::from(ib.raw_traffic) << 31) | (flow << 8) | u32::from(rec.hop_limit);
        let quality = (u16::from_be(rec.qos_class) << 4) | u16::from(rec.sl & 0xf);
        let selected = |selector: u8, value: u8| (selector << 6) | (value & 0x3f);
        let mut packed = [0; 64];
        packed[..8].copy_from_slice(&rec.service_id.to_ne_bytes());
        packed[8..24].copy_from_slice(&gid::from_raw(rec.dgid).0);
        packed[24..40].copy_from_slice(&gid::from_raw(rec.sgid).0);
        packed[40..42].copy_from_slice(&ib.dlid.to_ne_bytes());
        packed[42..44].copy_from_slice(&ib.slid.to_ne_bytes());
        packed[44..48].copy_from_slice(&routing.to_be_bytes());
        packed[48] = rec.traffic_class;
        packed[49] = (rec.reversible << 7) | (rec.numb_path & 0x7f);
        packed[50..52].copy_from_slice(&rec.pkey.to_ne_bytes());
        packed[52..54].copy_from_slice(&quality.to_be_bytes());
        packed[54] = selected(rec.mtu_selector, rec.mtu);
        packed[55] = selected(rec.rate_selector, rec.rate);
        packed[56] = selected(rec.packet_life_time_selector, rec.packet_life_time);
        packed[57] = rec.preference;
        packed
    }

    /// Returns every field that user space has. A module that calls this loads `ib_uverbs`.
    // Inline, so that it is the user's module that imports the function.
    #[inline]
    #[doc(alias = "ib_copy_path_rec_to_user")]
    pub fn to_user(mut self) -> shared::PathRec {
        const { assert!(size_of::<bindings::ib_user_path_rec>() == size_of::<Packed>()) };
        let mut bytes = Packed([0; 64]);
        // SAFETY: The record is valid, and there is aligned room for user space's.
        unsafe { bindings::ib_copy_path_rec_to_user(bytes.0.as_mut_ptr().cast(), self.as_raw()) };
        Plain::get(&bytes.0)
    }
}

/// The core reads and writes these forms of a record by words.
#[repr(C, align(8))]
struct Packed([u8; 64]);

fn rec_type(kind: PathKind) -> bindings::sa_path_rec_type {
    match kind {
        PathKind::Ib => bindings::SA_PATH_REC_TYPE_IB,
        PathKind::RoceV1 => bindings::SA_PATH_REC_TYPE_ROCE_V1,
        PathKind::RoceV2 => bindings::SA_PATH_REC_TYPE_ROCE_V2,
        PathKind::Opa => bindings::SA_PATH_REC_TYPE_OPA,
    }
}

/// The paths that the subnet administrator has for one connection.
#[derive(Clone, Copy)]
pub struct Paths<'a> {
    /// For connection messages, and for data unless there are paths for it.
    pub primary: &'a PathRec,
    /// For data from a peer in another subnet, and for data to it.
    pub one_way: [Option<&'a PathRec>; 2],
}

impl<'a> Paths<'a> {
    /// Sorts the records of an answer.
    ///
    /// Context: any.
    pub fn from_answer(records: &'a [PathRec]) -> Result<Self> {
        if records.iter().any(|rec| rec.role().is_none()) {
            return Err(EINVAL);
        }
        let with_role = |role| records.iter().rfind(|rec| rec.role() == Some(role));
        Ok(Self {
            primary: with_role(PathRole::Management).ok_or(EINVAL)?,
            one_way: [PathRole::Inbound, PathRole::Outbound].map(with_role),
        })
    }
}
