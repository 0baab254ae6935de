# SPDX-License-Identifier: GPL-2.0
"""Scenes in which hosts die, stall or move, on the C stack and on ours; see Documentation/weather.rst."""
