# SPDX-License-Identifier: GPL-2.0
"""One guest of target_interop.sh: ours has the target, and the other uses it."""

import sys

from lib import target
from lib.pair import Guest

if __name__ == "__main__":
    if sys.argv[1] == "rust":
        guest = Guest("rust")
        with target.serving(guest.me):
            guest.meet()
            guest.meet()
    else:
        guest = Guest("c", "nvme_rdma")
        guest.meet()
        target.exercise(guest.other.ip)
        guest.meet()
