// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the commands of `/dev/infiniband/rdma_cm`.

#![no_main]

use rdma_fuzz::UCMA;

libfuzzer_sys::fuzz_target!(init: UCMA.save_seeds(), |input: &[u8]| UCMA.check(input));
