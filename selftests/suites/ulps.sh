#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The tests of ulps.py need the modules of the release kernel.
exec "$(dirname "$0")/../vm/run" --kernel release -- env -C /src/selftests python3 -m suites.ulps
