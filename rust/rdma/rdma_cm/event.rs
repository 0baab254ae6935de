// SPDX-License-Identifier: GPL-2.0

//! Events, and what the two ends say of themselves. Context: any.

use crate::{
    bindings::{
        self,
        rdma_conn_param, //
    },
    export,
    proto::{
        cma::Depths,
        ib::Ece,
        uapi::shared, //
    },
};
use kernel::prelude::*;

/// What one end says of itself in a request or a reply.
#[derive(Clone, Copy, Default, PartialEq)]
#[doc(alias = "rdma_conn_param")]
pub struct ConnParam<'a> {
    /// The consumer's data.
    pub private_data: &'a [u8],
    /// How many reads are issued and served at once.
    pub depths: Depths,
    /// Whether the QP does end-to-end flow control.
    pub flow_control: u8,
    /// Transport retries.
    pub retry_count: u8,
    /// Receiver-not-ready retries.
    pub rnr_retry_count: u8,
    /// Whether the QP has a shared receive queue.
    pub srq: u8,
    /// The QP, unless the id has one of its own.
    pub qpn: u32,
    /// The Q_Key, for datagrams.
    pub qkey: u32,
    /// Vendor options.
    pub ece: Ece,
}

impl ConnParam<'_> {
    /// Reads the C structure.
    ///
    /// # Safety
    ///
    /// Its private data must be null, or last as long as the result.
    pub unsafe fn from_raw(raw: &rdma_conn_param, ece: Ece) -> Self {
        Self {
            // SAFETY: The data is null, or lasts long enough.
            private_data: unsafe { export::bytes(raw.private_data, raw.private_data_len) },
            depths: Depths {
                initiator: raw.initiator_depth,
                responder: raw.responder_resources,
            },
            flow_control: raw.flow_control,
            retry_count: raw.retry_count,
            rnr_retry_count: raw.rnr_retry_count,
            srq: raw.srq,
            qpn: raw.qp_num,
            qkey: raw.qkey,
            ece,
        }
    }

    /// Fills in the C structure, which then borrows the private data. Its padding stays as it is.
    pub fn write_to(&self, raw: &mut rdma_conn_param) -> Result {
        (raw.private_data, raw.private_data_len) = export::raw_bytes(self.private_data)?;
        (raw.initiator_depth, raw.responder_resources) =
            (self.depths.initiator, self.depths.responder);
        (raw.flow_control, raw.srq) = (self.flow_control, self.srq);
        (raw.retry_count, raw.rnr_retry_count) = (self.retry_count, self.rnr_retry_count);
        (raw.qp_num, raw.qkey) = (self.qpn, self.qkey);
        Ok(())
    }
}

/// What happens to an id. It lasts only for the callback.
pub struct Event<'a> {
    /// Which event it is.
    pub kind: EventType,
    /// Zero, a negative errno, or the peer's positive reason.
    pub status: c_int,
    /// What the peer has said. On an id for datagrams, that is the private data, the QP and its
    /// key.
    pub param: ConnParam<'a>,
    /// On an id for datagrams, where to send them. Otherwise zeros.
    pub destination: shared::AhAttr,
    /// For news of a multicast group, what it was joined with.
    pub cookie: Option<usize>,
}

macro_rules! kinds {
    ($($kind:ident $number:ident $($text:literal)?,)*) => {
        /// The kinds of events.
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u32)]
        #[doc(alias = "rdma_cm_event_type")]
        pub enum EventType {
            $(#[doc = concat!("`", stringify!($number), "`.")] $kind = bindings::$number,)*
        }

        impl EventType {
            /// Reads the C number.
            pub fn from_raw(raw: bindings::rdma_cm_event_type) -> Option<Self> {
                match raw {
                    $(bindings::$number => Some(Self::$kind),)*
                    _ => None,
                }
            }

            /// Returns its name in C, without the prefix.
            ///
            /// Context: any.
            pub fn name(self) -> &'static str {
                let name = match self {
                    $(Self::$kind => stringify!($number),)*
                };
                name.trim_start_matches("RDMA_CM_EVENT_")
            }

            /// Describes an event. Log scrapers match the text, so it is ABI, down to the stray
            /// space.
            #[doc(alias = "rdma_event_msg")]
            pub fn text(raw: bindings::rdma_cm_event_type) -> &'static CStr {
                match raw {
                    $($(bindings::$number => $text,)?)*
                    _ => c"unrecognized event",
                }
            }
        }
    };
}

kinds! {
    AddrResolved RDMA_CM_EVENT_ADDR_RESOLVED c"address resolved",
    AddrError RDMA_CM_EVENT_ADDR_ERROR c"address error",
    RouteResolved RDMA_CM_EVENT_ROUTE_RESOLVED c"route resolved ",
    RouteError RDMA_CM_EVENT_ROUTE_ERROR c"route error",
    ConnectRequest RDMA_CM_EVENT_CONNECT_REQUEST c"connect request",
    ConnectResponse RDMA_CM_EVENT_CONNECT_RESPONSE c"connect response",
    ConnectError RDMA_CM_EVENT_CONNECT_ERROR c"connect error",
    Unreachable RDMA_CM_EVENT_UNREACHABLE c"unreachable",
    Rejected RDMA_CM_EVENT_REJECTED c"rejected",
    Established RDMA_CM_EVENT_ESTABLISHED c"established",
    Disconnected RDMA_CM_EVENT_DISCONNECTED c"disconnected",
    DeviceRemoval RDMA_CM_EVENT_DEVICE_REMOVAL c"device removal",
    MulticastJoin RDMA_CM_EVENT_MULTICAST_JOIN c"multicast join",
    MulticastError RDMA_CM_EVENT_MULTICAST_ERROR c"multicast error",
    AddrChange RDMA_CM_EVENT_ADDR_CHANGE c"address change",
    TimewaitExit RDMA_CM_EVENT_TIMEWAIT_EXIT c"timewait exit",
    AddrInfoResolved RDMA_CM_EVENT_ADDRINFO_RESOLVED,
    AddrInfoError RDMA_CM_EVENT_ADDRINFO_ERROR,
    AltPathLoaded RDMA_CM_EVENT_ALT_PATH_LOADED c"alternate path loaded",
    AltPathError RDMA_CM_EVENT_ALT_PATH_ERROR c"alternate path error",
}
