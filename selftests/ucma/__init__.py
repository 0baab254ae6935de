# SPDX-License-Identifier: GPL-2.0
"""What rdma_ucm does that its C twin does not. The parity suite has the rest."""
