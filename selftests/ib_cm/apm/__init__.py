# SPDX-License-Identifier: GPL-2.0
"""Path migration and native InfiniBand."""
