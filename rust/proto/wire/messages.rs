// SPDX-License-Identifier: GPL-2.0

//! The layout of each message. "Local" and "remote" are as the sender sees them.
//!
//! The consumer's data fills the rest of the datagram, and stays there: see [`Kind::private_data`].

use super::{
    field::{
        layout,
        Field, //
    },
    values::*,
    Mad,
    BODY,
    MAD_SIZE, //
};
use crate::time::TimeCode;
use core::ops::RangeFrom;

/// The size of the additional information in a REJ, APR or SIDR_REP.
pub const INFO_SIZE: usize = 72;

layout! {
    /// A path, as a REQ describes it.
    PathBlock {
        /// The sender's LID.
        local_lid: u16 = 0[0]:16,
        /// The receiver's LID.
        remote_lid: u16 = 2[0]:16,
        /// The sender's GID.
        local_gid: Gid = 4[0]:128,
        /// The receiver's GID.
        remote_gid: Gid = 20[0]:128,
        /// Flow label.
        flow_label: u32 = 36[0]:20,
        /// Static rate.
        rate: u8 = 39[2]:6,
        /// Traffic class.
        traffic_class: u8 = 40[0]:8,
        /// Hop limit.
        hop_limit: u8 = 41[0]:8,
        /// Service level.
        sl: u8 = 42[0]:4,
        /// Whether no router is crossed.
        subnet_local: bool = 42[4]:1,
        /// The ACK timeout for the receiver's QP.
        ack_timeout: TimeCode = 43[0]:5,
    }

    /// Asks for a connection.
    Req {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// ECE vendor.
        vendor_id: u32 = 5[0]:24,
        /// The service asked for.
        service_id: ServiceId = 8[0]:64,
        /// The sender's adapter.
        ca_guid: Guid = 16[0]:64,
        /// The sender's Q_Key.
        qkey: u32 = 28[0]:32,
        /// The sender's QP.
        qpn: Qpn = 32[0]:24,
        /// How many reads the sender will serve at once.
        responder_resources: u8 = 35[0]:8,
        /// How many reads the sender will issue at once.
        initiator_depth: u8 = 39[0]:8,
        /// How long the receiver may take to answer.
        remote_response_timeout: TimeCode = 43[0]:5,
        /// Transport service type.
        transport: u8 = 43[5]:2,
        /// Whether the sender does end-to-end flow control.
        flow_control: bool = 43[7]:1,
        /// The first PSN that the sender expects.
        starting_psn: Psn = 44[0]:24,
        /// How long the sender may take to answer.
        local_response_timeout: TimeCode = 47[0]:5,
        /// Transport retries.
        retry_count: u8 = 47[5]:3,
        /// Partition key.
        pkey: u16 = 48[0]:16,
        /// Path MTU code.
        mtu: u8 = 50[0]:4,
        /// Receiver-not-ready retries for the receiver's QP.
        rnr_retry_count: u8 = 50[5]:3,
        /// How often either end may resend a connection message.
        max_cm_retries: u8 = 51[0]:4,
        /// Whether the sender's QP uses a shared receive queue.
        srq: bool = 51[4]:1,
        /// The transport, when `transport` is 3.
        extended_transport: u8 = 51[5]:3,
        /// The path to use.
        primary: PathBlock = 52[0]:352,
        /// The path to fall back on, or zeros.
        alternate: PathBlock = 96[0]:352,
    }

    /// Asks for more time to answer.
    Mra {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
        /// The message that awaits its answer.
        subject: Subject = 8[0]:2,
        /// How long the answer may take.
        service_timeout: TimeCode = 9[0]:5,
    }

    /// Refuses or abandons a connection.
    Rej {
        /// The sender's id, or zero.
        local_id: CommId = 0[0]:32,
        /// The receiver's id, or zero.
        remote_id: CommId = 4[0]:32,
        /// The message refused.
        subject: Subject = 8[0]:2,
        /// How much of `info` is used.
        info_len: u8 = 9[0]:7,
        /// Why.
        reason: RejectReason = 10[0]:16,
        /// Detail that depends on the reason.
        info: Bytes<INFO_SIZE> = 12[0]:576,
    }

    /// Accepts a connection.
    Rep {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
        /// The sender's Q_Key.
        qkey: u32 = 8[0]:32,
        /// The sender's QP, except for XRC.
        qpn: Qpn = 12[0]:24,
        /// ECE vendor, bits 23 to 16.
        vendor_high: u8 = 15[0]:8,
        /// The sender's QP for XRC, in the field of the EE context number.
        xrc_qpn: Qpn = 16[0]:24,
        /// ECE vendor, bits 15 to 8.
        vendor_middle: u8 = 19[0]:8,
        /// The first PSN that the sender expects.
        starting_psn: Psn = 20[0]:24,
        /// ECE vendor, bits 7 to 0.
        vendor_low: u8 = 23[0]:8,
        /// How many reads the sender will serve at once.
        responder_resources: u8 = 24[0]:8,
        /// How many reads the sender will issue at once.
        initiator_depth: u8 = 25[0]:8,
        /// How long the sender's adapter may take to acknowledge.
        target_ack_delay: TimeCode = 26[0]:5,
        /// The verdict on the alternate path.
        failover_accepted: u8 = 26[5]:2,
        /// Whether the sender does end-to-end flow control.
        flow_control: bool = 26[7]:1,
        /// Receiver-not-ready retries for the receiver's QP.
        rnr_retry_count: u8 = 27[0]:3,
        /// Whether the sender's QP uses a shared receive queue.
        srq: bool = 27[3]:1,
        /// The sender's adapter.
        ca_guid: Guid = 28[0]:64,
    }

    /// Says that the connection is ready to use.
    Rtu {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
    }

    /// Asks to disconnect.
    Dreq {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
        /// The receiver's QP.
        remote_qpn: Qpn = 8[0]:24,
    }

    /// Confirms a disconnect.
    Drep {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
    }

    /// Asks which datagram QP provides a service.
    SidrReq {
        /// The sender's id.
        request_id: CommId = 0[0]:32,
        /// Partition key.
        pkey: u16 = 4[0]:16,
        /// The service asked for.
        service_id: ServiceId = 8[0]:64,
    }

    /// Answers a SIDR_REQ.
    SidrRep {
        /// The receiver's id.
        request_id: CommId = 0[0]:32,
        /// The outcome.
        status: SidrStatus = 4[0]:8,
        /// How much of `info` is used.
        info_len: u8 = 5[0]:8,
        /// ECE vendor, high part.
        vendor_high: u16 = 6[0]:16,
        /// The service's QP.
        qpn: Qpn = 8[0]:24,
        /// ECE vendor, bits 7 to 0.
        vendor_low: u8 = 11[0]:8,
        /// The service asked for.
        service_id: ServiceId = 12[0]:64,
        /// The service's Q_Key.
        qkey: u32 = 20[0]:32,
        /// Detail that depends on the status.
        info: Bytes<INFO_SIZE> = 24[0]:576,
    }

    /// Proposes a new alternate path.
    Lap {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
        /// The receiver's QP.
        remote_qpn: Qpn = 12[0]:24,
        /// How long the receiver may take to answer.
        remote_response_timeout: TimeCode = 15[0]:5,
        /// The sender's LID.
        local_lid: u16 = 20[0]:16,
        /// The receiver's LID.
        remote_lid: u16 = 22[0]:16,
        /// The sender's GID.
        local_gid: Gid = 24[0]:128,
        /// The receiver's GID.
        remote_gid: Gid = 40[0]:128,
        /// Flow label.
        flow_label: u32 = 56[0]:20,
        /// Traffic class.
        traffic_class: u8 = 59[0]:8,
        /// Hop limit.
        hop_limit: u8 = 60[0]:8,
        /// Static rate.
        rate: u8 = 61[2]:6,
        /// Service level.
        sl: u8 = 62[0]:4,
        /// Whether no router is crossed.
        subnet_local: bool = 62[4]:1,
        /// The ACK timeout for the receiver's QP.
        ack_timeout: TimeCode = 63[0]:5,
    }

    /// Answers a LAP.
    Apr {
        /// The sender's id.
        local_id: CommId = 0[0]:32,
        /// The receiver's id.
        remote_id: CommId = 4[0]:32,
        /// How much of `info` is used.
        info_len: u8 = 8[0]:8,
        /// The outcome.
        status: AprStatus = 9[0]:8,
        /// Detail that depends on the status.
        info: Bytes<INFO_SIZE> = 12[0]:576,
    }
}

impl Rep {
    /// Returns the ECE vendor, which is spread over three spare bytes.
    pub fn vendor_id(&self) -> u32 {
        u32::from_be_bytes([0, self.vendor_high, self.vendor_middle, self.vendor_low])
    }
}

macro_rules! messages {
    ($($name:ident = $attribute:literal, $data:literal;)*) => {
        /// A kind of message.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name,)*
        }

        impl Kind {
            /// Every kind, in the order of their discriminants.
            pub const ALL: &'static [Self] = &[$(Self::$name,)*];

            /// Returns the attribute id that stands for this kind in a header.
            #[inline]
            pub fn attribute(self) -> u16 {
                match self {
                    $(Self::$name => $attribute,)*
                }
            }

            /// Returns where the consumer's data is in a datagram of this kind.
            #[inline]
            pub const fn private_data(self) -> RangeFrom<usize> {
                match self {
                    $(Self::$name => MAD_SIZE - $data..,)*
                }
            }

            #[inline]
            pub(super) fn from_attribute(attribute: u16) -> Option<Self> {
                match attribute {
                    $($attribute => Some(Self::$name),)*
                    _ => None,
                }
            }
        }

        /// Any message.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Message {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        impl Message {
            /// Returns the kind of the message.
            #[inline]
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$name(_) => Kind::$name,)*
                }
            }

            #[inline(always)]
            pub(super) fn read(kind: Kind, mad: &Mad) -> Self {
                match kind {
                    $(Kind::$name => Self::$name(Field::read(mad, BODY, 0)),)*
                }
            }

            #[inline(always)]
            pub(super) fn write(&self, mad: &mut Mad) {
                match self {
                    $(Self::$name(message) => message.write(mad, BODY, 0),)*
                }
            }
        }

        $(const _: () = assert!(BODY + $name::BITS <= Kind::$name.private_data().start * 8);)*

        $(impl From<$name> for Message {
            #[inline(always)]
            fn from(message: $name) -> Self {
                Self::$name(message)
            }
        })*
    };
}

// The attribute id of each, and the size of its private data.
messages! {
    Req = 0x10, 92;
    Mra = 0x11, 222;
    Rej = 0x12, 148;
    Rep = 0x13, 196;
    Rtu = 0x14, 224;
    Dreq = 0x15, 220;
    Drep = 0x16, 224;
    SidrReq = 0x17, 216;
    SidrRep = 0x18, 136;
    Lap = 0x19, 168;
    Apr = 0x1a, 148;
}

impl Message {
    /// Consumers trust these lengths, so one that exceeds its field must not get through.
    #[inline(always)]
    pub(super) fn is_well_formed(&self) -> bool {
        let fits = |len: u8| usize::from(len) <= INFO_SIZE;
        match self {
            Self::Mra(mra) => mra.subject <= Subject::OTHER,
            Self::Rej(rej) => rej.subject <= Subject::OTHER && fits(rej.info_len),
            Self::SidrRep(rep) => fits(rep.info_len),
            Self::Apr(apr) => fits(apr.info_len),
            Self::Req(_)
            | Self::Rep(_)
            | Self::Rtu(_)
            | Self::Dreq(_)
            | Self::Drep(_)
            | Self::SidrReq(_)
            | Self::Lap(_) => true,
        }
    }
}
