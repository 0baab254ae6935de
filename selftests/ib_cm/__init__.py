# SPDX-License-Identifier: GPL-2.0
"""ib_cm: its calls, its wire, its pacing and path migration."""
