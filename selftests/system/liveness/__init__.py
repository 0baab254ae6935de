# SPDX-License-Identifier: GPL-2.0
"""Dead peers, restarted networks and agreed settings."""
