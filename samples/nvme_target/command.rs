// SPDX-License-Identifier: GPL-2.0

//! Commands and responses, as they are on the wire.

pub(crate) const COMMAND_SIZE: usize = 64;
pub(crate) const RESPONSE_SIZE: usize = 16;

/// The most data that can follow a command in its capsule.
pub(crate) const MAX_IN_CAPSULE: usize = kernel::page::PAGE_SIZE;

/// The most data of any command.
pub(crate) const MAX_TRANSFER: usize = 1 << 20;

/// Why a command has failed: the type and the code of its status, and whether not to retry.
#[derive(Clone, Copy)]
pub(crate) struct Status(u16);

const DO_NOT_RETRY: u16 = 1 << 14;

impl Status {
    pub(crate) const INVALID_OPCODE: Self = Self(0x01 | DO_NOT_RETRY);
    pub(crate) const INVALID_FIELD: Self = Self(0x02 | DO_NOT_RETRY);
    pub(crate) const TRANSFER_ERROR: Self = Self(0x04);
    pub(crate) const INTERNAL_ERROR: Self = Self(0x06);
    pub(crate) const INVALID_NAMESPACE: Self = Self(0x0b | DO_NOT_RETRY);
    pub(crate) const OUT_OF_SEQUENCE: Self = Self(0x0c | DO_NOT_RETRY);
    pub(crate) const INVALID_SGL_LENGTH: Self = Self(0x0f | DO_NOT_RETRY);
    pub(crate) const INVALID_SGL_TYPE: Self = Self(0x11 | DO_NOT_RETRY);
    pub(crate) const INVALID_SGL_OFFSET: Self = Self(0x16 | DO_NOT_RETRY);
    pub(crate) const BLOCK_OUT_OF_RANGE: Self = Self(0x80 | DO_NOT_RETRY);
    pub(crate) const TOO_MANY_EVENT_REQUESTS: Self = Self(0x105 | DO_NOT_RETRY);
    pub(crate) const INVALID_LOG_PAGE: Self = Self(0x109 | DO_NOT_RETRY);
    pub(crate) const INCOMPATIBLE_FORMAT: Self = Self(0x180 | DO_NOT_RETRY);
    pub(crate) const INVALID_CONNECT_PARAMETER: Self = Self(0x182 | DO_NOT_RETRY);
}

/// What a response says. A failure can have a result too.
#[derive(Clone, Copy, Default)]
pub(crate) struct Answer {
    pub(crate) status: Option<Status>,
    pub(crate) result: u64,
}

impl From<Status> for Answer {
    fn from(status: Status) -> Self {
        Self {
            status: Some(status),
            result: 0,
        }
    }
}

impl From<Result<u64, Status>> for Answer {
    fn from(outcome: Result<u64, Status>) -> Self {
        Self {
            status: outcome.err(),
            result: outcome.unwrap_or(0),
        }
    }
}

impl Answer {
    /// `head` is how far the submission queue has been consumed.
    pub(crate) fn encode(self, command: &Command, queue: u16, head: u16) -> [u8; RESPONSE_SIZE] {
        let status = self.status.map_or(0, |it| it.0 << 1);
        let words = [head, queue, command.id(), status];
        let rest = (words.iter().rev()).fold(0, |all, &it| (all << 16) | u128::from(it));
        ((rest << 64) | u128::from(self.result)).to_le_bytes()
    }
}

/// Returns the little-endian number of `size` bytes at `offset`, or zero beyond the end.
#[inline]
pub(crate) fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    let mut whole = [0; 8];
    if let Some(field) = bytes.get(offset..offset + size) {
        whole[..size].copy_from_slice(field);
    }
    u64::from_le_bytes(whole)
}

/// Where the data of a command is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// At this offset behind the command.
    Capsule(u64),
    /// In the host's memory, which may want its key invalidated.
    Host {
        remote: rdma::verbs::Remote,
        invalidate: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Command(pub(crate) [u8; COMMAND_SIZE]);

impl Command {
    pub(crate) const FABRICS: u8 = 0x7f;

    pub(crate) fn opcode(&self) -> u8 {
        self.0[0]
    }

    /// Only for [`Command::FABRICS`].
    pub(crate) fn fabrics_type(&self) -> u8 {
        self.0[4]
    }

    pub(crate) fn id(&self) -> u16 {
        self.field(2, 2) as u16
    }

    pub(crate) fn namespace(&self) -> u32 {
        self.dword(1)
    }

    pub(crate) fn dword(&self, index: usize) -> u32 {
        self.field(4 * index, 4) as u32
    }

    #[inline]
    pub(crate) fn field(&self, offset: usize, size: usize) -> u64 {
        number(&self.0, offset, size)
    }

    /// The low bits of an opcode say which way its data goes.
    pub(crate) fn is_from_host(&self) -> bool {
        match self.opcode() {
            Self::FABRICS => self.fabrics_type() & 1 != 0,
            opcode => opcode & 1 != 0,
        }
    }

    /// Returns the place and the length of its data.
    pub(crate) fn data(&self) -> Result<(Place, usize), Status> {
        const USES_SGL: u8 = 0x40;
        const OFFSET_DATA: u8 = 0x01;
        const KEYED_DATA: u8 = 0x40;
        const KEYED_DATA_TO_INVALIDATE: u8 = 0x4f;

        // Any other flag is for fused commands, or for what only PCIe has.
        if self.0[1] != USES_SGL {
            return Err(Status::INVALID_FIELD);
        }
        let address = self.field(24, 8);
        match self.0[39] {
            OFFSET_DATA => Ok((Place::Capsule(address), self.dword(8) as usize)),
            kind @ (KEYED_DATA | KEYED_DATA_TO_INVALIDATE) => {
                let key = self.field(35, 4) as u32;
                let place = Place::Host {
                    remote: rdma::verbs::Remote { address, key },
                    invalidate: kind == KEYED_DATA_TO_INVALIDATE,
                };
                Ok((place, self.field(32, 3) as usize))
            }
            _ => Err(Status::INVALID_SGL_TYPE),
        }
    }
}
