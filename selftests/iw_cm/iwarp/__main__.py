# SPDX-License-Identifier: GPL-2.0
"""Sets up the devices, and runs the tests of the other files."""

from contextlib import contextmanager, suppress

from lib import ktap
from lib.iwarp import Call, Consumer, Event, Message, Provider
from lib.ktap import equal
from lib.system import loaded_cm, sh

from . import events, mapper, order, removal, siw
from .common import HERE, SIW_HOST, USERS


@contextmanager
def both_sides():
    equal(loaded_cm("iw_cm"), "rust")
    with Provider() as provider, Consumer() as consumer:
        try:
            yield consumer, provider
        except BaseException:
            provider.run("stall", option=False)
            # Or destroying an id that is still connecting would wait for ever.
            for endpoint in range(1, 64):
                with suppress(OSError):
                    provider.event(Message(Call.CONNECT, endpoint), Event.CLOSE)
            raise


# The providers first, which keeps them out of the addresses that without_memory covers.
sh(f"""modprobe -a siw iw_provider
    modprobe -a {USERS}
    ip link add iwt up type dummy
    ip link add siw up type dummy
    ip address add {HERE[0]}/24 dev iwt
    ip address add {SIW_HOST}/24 dev siw
    rdma link add siw0 type siw netdev siw""")
suite = vars(events) | vars(order) | vars(siw) | vars(mapper) | vars(removal)
# The C module leaks its requests to the daemon, so it comes after the search for leaks.
last = "test_daemon_hears_the_same_from_the_c_module"
suite[last] = suite.pop(last)
ktap.main(suite, both_sides, cm=None)
