# SPDX-License-Identifier: GPL-2.0
"""Sets up the fabrics, runs the tests of the other files, and looks for leaks."""

from lib import ktap
from lib.system import leaks, sh

from . import allocations, disruptions, floods, handlers, hosts, loading


def test_nothing_leaked():
    sh(f"rmmod {' '.join(hosts.OURS)}")
    ktap.equal(leaks(), "")


hosts.load()
sh("ip link add iwt up type dummy")
hosts.set_up()
ktap.main(vars(allocations) | vars(disruptions) | vars(handlers) | vars(floods) | vars(loading) | globals())
