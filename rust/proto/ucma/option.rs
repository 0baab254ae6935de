// SPDX-License-Identifier: GPL-2.0

//! Decoding the value of an option.

use super::{
    abi::*,
    Setting,
    SOLE_PATH, //
};
use crate::uapi::{
    self,
    require,
    shared::PackedPath,
    Memory,
    Plain,
    Refusal, //
};

/// The most that the C module can copy, with pages of 4 KiB.
pub(super) const MAX_LENGTH: u32 = 4 << 20;

/// The value of an option, which the caller may make as long as it likes.
struct Value {
    len: usize,
    /// Its start, padded with zeros.
    head: [u8; PackedPath::SIZE],
    /// Taking it for a list of paths, the first that serves for everything.
    sole_path: Option<PackedPath>,
}

impl Value {
    /// Reads every byte once, since a fault is reported before anything else.
    fn read(memory: &impl Memory, command: &SetOption) -> Result<Self, Refusal> {
        let len = command.optlen as usize;
        let mut value = Self {
            len,
            head: Plain::ZERO,
            sole_path: None,
        };
        for offset in (0..len).step_by(PackedPath::SIZE) {
            let address = command
                .optval
                .checked_add(offset as u64)
                .ok_or(Refusal::Fault)?;
            let part: [u8; PackedPath::SIZE] = uapi::read::<_>(memory, address, len - offset)?;
            if offset == 0 {
                value.head = part;
            }
            if value.sole_path.is_none() && u32::get(&part) == SOLE_PATH {
                value.sole_path = Some(Plain::get(&part));
            }
        }
        Ok(value)
    }

    fn exactly<T: Plain>(&self) -> Result<T, Refusal> {
        require(self.len == T::SIZE).map(|()| T::get(&self.head))
    }
}

#[inline(never)]
pub(super) fn decode(memory: &impl Memory, command: &SetOption) -> Result<Setting, Refusal> {
    let value = Value::read(memory, command)?;
    let flag = || value.exactly().map(|it: u32| it != 0);
    Ok(match (command.level, command.optname) {
        (OPTION_ID, OPTION_ID_TOS) => Setting::Tos(value.exactly()?),
        (OPTION_ID, OPTION_ID_REUSEADDR) => Setting::ReuseAddr(flag()?),
        (OPTION_ID, OPTION_ID_AFONLY) => Setting::AfOnly(flag()?),
        (OPTION_ID, OPTION_ID_ACK_TIMEOUT) => Setting::AckTimeout(value.exactly()?),
        (OPTION_IB, OPTION_IB_PATH) => {
            require(value.len % PackedPath::SIZE == 0)?;
            Setting::Path(value.sole_path.ok_or(Refusal::Invalid)?)
        }
        (OPTION_EXT, OPTION_EXT_CM_TIMEOUT) => Setting::CmTimeout(value.exactly()?),
        (OPTION_EXT, OPTION_EXT_ALT_PATH) => {
            Setting::AltPath((value.len != 0).then(|| value.exactly()).transpose()?)
        }
        (OPTION_EXT, OPTION_EXT_PEER_TIMEOUT) => Setting::PeerTimeout(value.exactly()?),
        (OPTION_EXT, OPTION_EXT_FREEBIND) => Setting::Freebind(value.exactly()?),
        _ => return Err(Refusal::Unknown),
    })
}
