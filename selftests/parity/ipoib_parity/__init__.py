# SPDX-License-Identifier: GPL-2.0
"""IP addresses on InfiniBand, on the C managers and on ours."""
