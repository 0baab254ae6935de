# SPDX-License-Identifier: GPL-2.0
"""iw_cm and the port mapper."""
