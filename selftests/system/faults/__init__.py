# SPDX-License-Identifier: GPL-2.0
"""Allocations fail, and the ground is taken from under ids in every state. None may lose an event, leak or hang."""
