# SPDX-License-Identifier: GPL-2.0
"""Every call in every state on our iw_cm and on the C one, over siw and over a scripted provider."""
