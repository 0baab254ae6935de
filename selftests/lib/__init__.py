# SPDX-License-Identifier: GPL-2.0
"""What the tests and the demo use inside the guest."""
