# SPDX-License-Identifier: GPL-2.0
"""All modules together: programs, faults, installing and the test machine."""
