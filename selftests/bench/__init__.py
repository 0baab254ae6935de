# SPDX-License-Identifier: GPL-2.0
"""The benchmark of "make bench"; Documentation/performance.rst has the method."""
