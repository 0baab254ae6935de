# SPDX-License-Identifier: GPL-2.0
"""What interop.sh runs in its guests, and afterwards."""
