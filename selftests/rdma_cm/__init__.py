# SPDX-License-Identifier: GPL-2.0
"""rdma_cm, from C and from Rust."""
