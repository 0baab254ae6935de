# SPDX-License-Identifier: GPL-2.0
"""rdma_ucm beside its C twin, on the same managers."""
