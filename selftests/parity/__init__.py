# SPDX-License-Identifier: GPL-2.0
"""Our modules beside the C ones, and talking to them."""
