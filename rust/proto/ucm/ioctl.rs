// SPDX-License-Identifier: GPL-2.0

//! The ioctl interface: structures that carry their size.

use super::{
    abi::{
        ioctl::*,
        v5,
        MAX_SIZE, //
    },
    action::{
        self,
        Checked, //
    },
    Action,
    Call,
    Outcome,
    Reply, //
};
use crate::uapi::{
    require,
    shared::PathRec,
    Memory,
    Plain,
    Refusal, //
};

/// No structure will ever be larger.
const SIZE_LIMIT: usize = 4096;

/// The structure of one command.
trait Argument: Plain {
    /// The size of the oldest callers' structure. It never changes.
    const MIN_SIZE: usize;
    const KNOWN_FLAGS: u32;

    fn flags(&self) -> u32;
}

macro_rules! arguments {
    ($($name:ident: $min_size:expr, $flags:expr;)*) => {$(
        const _: () = assert!($min_size <= $name::SIZE && $name::SIZE <= MAX_SIZE);

        impl Argument for $name {
            const MIN_SIZE: usize = $min_size;
            const KNOWN_FLAGS: u32 = $flags;

            fn flags(&self) -> u32 {
                self.flags
            }
        }
    )*};
}

arguments! {
    Query: 24, 0;
    CreateId: 24, 0;
    DestroyId: 16, 0;
    AttrId: 40, 0;
    Listen: 32, 0;
    Notify: 16, 0;
    Req: 40 + PathRec::SIZE, REQ_ALTERNATE_PATH;
    Rep: 28, 0;
    Data: 16, 0;
    Info: 20, 0;
    Mra: 16, MRA_DELAY;
    Lap: 16 + PathRec::SIZE, 0;
    SidrReq: 32 + PathRec::SIZE, 0;
    SidrRep: 32, 0;
    Event: 392 + PathRec::SIZE, 0;
    QpAttr: 160, 0;
}

/// One ioctl.
pub struct Ioctl<'a, M> {
    memory: &'a M,
    address: u64,
    /// How much of the structure both sides know.
    size: usize,
    /// The inputs of a command with outputs, which go back unchanged.
    id: u32,
    cookie: u64,
}

impl<'a, M: Memory> Ioctl<'a, M> {
    /// Starts on the structure at `address`.
    pub fn new(memory: &'a M, address: u64) -> Self {
        Self {
            memory,
            address,
            size: 0,
            id: 0,
            cookie: 0,
        }
    }

    /// Reads the command that has `number` within its `_IO()`.
    pub fn decode(&mut self, number: u32) -> Result<Call, Refusal> {
        macro_rules! on {
            ($name:ident, $check:expr) => {
                self.with(|this, command: &$name| {
                    let check: fn(&$name) -> Checked = $check;
                    this.id = command.id;
                    Call::On {
                        id: command.id,
                        action: check(command),
                    }
                })
            };
        }
        match number.wrapping_sub(FIRST_NUMBER) {
            QUERY => self.with(|_, _: &Query| Call::Query),
            v5::CREATE_ID => self.with(|this, command: &CreateId| {
                this.cookie = command.uid;
                Call::Create(command.uid)
            }),
            v5::DESTROY_ID => self.with(|this, command: &DestroyId| {
                this.id = command.id;
                Call::Destroy(command.id)
            }),
            v5::EVENT => self.with(|this, command: &Event| {
                this.cookie = command.new_uid;
                Call::Fetch {
                    new_cookie: Some(command.new_uid),
                }
            }),
            v5::ATTR_ID => on!(AttrId, |_| Ok(Action::Describe)),
            v5::INIT_QP_ATTR => on!(QpAttr, |it| action::describe_qp(it.qp_state)),
            v5::LISTEN => on!(Listen, |it| action::listen(
                it.service_id.0,
                it.service_mask.0
            )),
            v5::NOTIFY => on!(Notify, |it| action::notify(it.event)),
            v5::SEND_REQ => on!(Req, action::req),
            v5::SEND_REP => on!(Rep, |it| action::rep(it, None)),
            v5::SEND_RTU => on!(Data, action::rtu),
            v5::SEND_DREQ => on!(Data, action::dreq),
            v5::SEND_DREP => on!(Data, action::drep),
            v5::SEND_REJ => on!(Info, action::rej),
            v5::SEND_MRA => on!(Mra, action::mra),
            v5::SEND_LAP => on!(Lap, action::lap),
            v5::SEND_APR => on!(Info, action::apr),
            v5::SEND_SIDR_REQ => on!(SidrReq, action::sidr_req),
            v5::SEND_SIDR_REP => on!(SidrRep, action::sidr_rep),
            _ => Err(Refusal::UnknownIoctl),
        }
    }

    /// Lends the caller's structure to `decode`, unless it has anything set that we do not know.
    #[inline(never)]
    fn with<T: Argument>(
        &mut self,
        decode: impl FnOnce(&mut Self, &T) -> Call,
    ) -> Result<Call, Refusal> {
        let command = self.read::<T>();
        let command = command.as_ref().map_err(|&refusal| refusal)?;
        require(command.flags() & !T::KNOWN_FLAGS == 0 && command.is_clean())?;
        Ok(decode(self, command))
    }

    /// Reads a structure, whether the caller's is older or newer than ours.
    #[inline(never)]
    fn read<T: Argument>(&mut self) -> Result<T, Refusal> {
        let mut bytes = [0; MAX_SIZE];
        self.memory.read(self.address, &mut bytes[..u32::SIZE])?;
        let stated = usize::try_from(u32::get(&bytes)).unwrap_or(usize::MAX);
        require(stated >= T::MIN_SIZE)?;
        if stated > SIZE_LIMIT {
            return Err(Refusal::TooBig);
        }
        self.size = stated.min(T::SIZE);
        for start in (self.size..stated).step_by(MAX_SIZE) {
            let unknown = &mut bytes[..MAX_SIZE.min(stated - start)];
            let address = self.address.checked_add(start as u64);
            self.memory.read(address.ok_or(Refusal::Fault)?, unknown)?;
            if unknown.iter().any(|&byte| byte != 0) {
                return Err(Refusal::TooBig);
            }
        }
        // This reads the size again, but only the first reading is used.
        let known = &mut bytes[..self.size];
        self.memory.read(self.address, known)?;
        // With a length that is known, each field is a plain move.
        bytes[self.size..].fill(0);
        Ok(T::get(&bytes))
    }

    /// Writes as much of `structure` as the caller has, and says how much that is.
    #[inline(never)]
    fn write(&self, structure: &impl Argument) -> Result<(), Refusal> {
        let mut bytes = [0; MAX_SIZE];
        let known = &mut bytes[..self.size];
        structure.put(known);
        (self.size as u32).put(known);
        self.memory.write(self.address, known)
    }
}

impl<M: Memory> Reply for Ioctl<'_, M> {
    fn send(&self, outcome: Outcome<'_>) -> Result<(), Refusal> {
        match outcome {
            Outcome::Query {
                features,
                max_handles,
                max_requests,
            } => self.write(&Query {
                abi_version: ABI_VERSION,
                features,
                max_handles,
                max_requests,
                ..Plain::ZERO
            }),
            Outcome::Created(id) => self.write(&CreateId {
                uid: self.cookie,
                id,
                ..Plain::ZERO
            }),
            Outcome::Destroyed(events_reported) => self.write(&DestroyId {
                id: self.id,
                events_reported,
                ..Plain::ZERO
            }),
            Outcome::Attributes(attributes) => self.write(&AttrId {
                id: self.id,
                service_id: attributes.service_id,
                service_mask: attributes.service_mask,
                local_id: attributes.local_id,
                remote_id: attributes.remote_id,
                ..Plain::ZERO
            }),
            Outcome::QpAttributes(attr) => self.write(&QpAttr {
                id: self.id,
                qp_state: attr.qp_state,
                attr: *attr,
                ..Plain::ZERO
            }),
            Outcome::Fetched(delivery) => self.write(&Event {
                new_uid: self.cookie,
                ..delivery.0
            }),
        }
    }
}
