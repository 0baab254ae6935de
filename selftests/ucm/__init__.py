# SPDX-License-Identifier: GPL-2.0
"""ib_ucm and its headers."""
