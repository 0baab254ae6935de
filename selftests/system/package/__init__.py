# SPDX-License-Identifier: GPL-2.0
"""What package.sh runs in its sandbox and its guests."""
