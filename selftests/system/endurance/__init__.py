# SPDX-License-Identifier: GPL-2.0
"""One of the two guests of endurance.sh. Each is client and server of everything."""
