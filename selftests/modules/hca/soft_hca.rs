// SPDX-License-Identifier: GPL-2.0

//! Two InfiniBand adapters with two ports each, on a switch in memory. For tests only.
//!
//! One lock covers the whole [`fabric`]. Verbs only queue work; a timer interrupt moves the packets
//! and calls the consumers' handlers. See `Documentation/hca.rst`.

#![deny(unsafe_code)]

#[expect(unsafe_code)]
mod abi;
mod control;
mod cq;
mod fabric;
mod groups;
mod handles;
mod packet;
mod qp;
mod rc;
mod sa;
mod tap;
mod topology;
mod ud;

use kernel::{
    debugfs::{
        Dir,
        File, //
    },
    prelude::*, //
};

module! {
    type: SoftHca,
    name: "soft_hca",
    description: "Software InfiniBand adapters, for tests",
    license: "GPL",
    params: {
        omni_path: bool {
            default: false,
            description: "Give the ports 32-bit LIDs, and report them as hfi1 does",
        },
    },
}

/// Dropped in order: the interrupt has to run until the devices are gone.
struct SoftHca {
    _mads: Pin<KBox<File<control::Mads>>>,
    _handles: Pin<KBox<File<handles::Census>>>,
    _groups: Pin<KBox<File<groups::Listing>>>,
    _control: Pin<KBox<File<control::Control>>>,
    _interrupt: abi::Interrupt,
}

impl kernel::Module for SoftHca {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let interrupt = abi::Interrupt::new();
        let control = control::Control::new(module)?;
        let dir = Dir::new(c"soft_hca");
        Ok(Self {
            _mads: KBox::pin_init(
                dir.read_write_binary_file(c"mads", control::Mads),
                GFP_KERNEL,
            )?,
            _handles: KBox::pin_init(dir.read_only_file(c"handles", handles::Census), GFP_KERNEL)?,
            _groups: KBox::pin_init(dir.read_only_file(c"groups", groups::Listing), GFP_KERNEL)?,
            _control: KBox::pin_init(dir.write_only_file(c"control", control), GFP_KERNEL)?,
            _interrupt: interrupt,
        })
    }
}
