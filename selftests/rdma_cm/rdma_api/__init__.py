# SPDX-License-Identifier: GPL-2.0
"""What our rdma_cm adds to the C one, and where it differs on purpose."""
