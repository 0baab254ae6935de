# SPDX-License-Identifier: GPL-2.0
"""The rdma-cm tool and the tracepoints."""
