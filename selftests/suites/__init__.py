# SPDX-License-Identifier: GPL-2.0
"""The suites; selftests/run says which machine each needs."""
