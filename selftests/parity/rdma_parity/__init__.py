# SPDX-License-Identifier: GPL-2.0
"""The same calls on our rdma_cm and on the C one must give the same errnos, events and public fields."""
