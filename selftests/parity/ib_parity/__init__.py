# SPDX-License-Identifier: GPL-2.0
"""Every call and every message, in every state, on our ib_cm and on the C one."""
