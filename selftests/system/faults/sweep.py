# SPDX-License-Identifier: GPL-2.0
"""Runs a story once for each allocation in it, with that one failing."""

import re
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from errno import ENOMEM
from itertools import count

from lib.failslab import Failslab
from lib.system import SOAK, text_range

# For a message that is not resent early. It is given up after 16 times half a second.
BRISK, BRISK_SECONDS = 17, 8
# Outside a soak, only every so many allocations fail.
STRIDE = 1 if SOAK else 5
# Each is told by a function on the stack. Rust's names are mangled.
CONTEXTS = {
    "call": r"do_syscall_64|invoke_syscall",
    "timer": r"5ib_cm4peer.*4Peer.*WorkItem",
    "receive": r"ib_mad_recv_done|5ib_cm4port7backlog",
    "event": r"process_(one|scheduled)_work",
}


def persistent(consumer):
    """Makes a consumer repeat a call that fails for want of memory. Only one can, and it must change nothing."""
    attempt = consumer.attempt

    def insist(command, **args):
        result = attempt(command, **args)
        # These two end the connection all the same, and the peer's next resend gets them.
        if result["ret"] == -ENOMEM and command in ("rej", "drep", "reject"):
            return {"ret": 0}
        return attempt(command, **args) if result["ret"] == -ENOMEM and command != "accept" else result

    consumer.attempt = insist
    return consumer


def context_of(stack):
    text = "\n".join(stack)
    return next((name for name, pattern in CONTEXTS.items() if re.search(pattern, text)), "other")


class Fault:
    """A story enters it around the part in which an allocation is to fail."""

    def __init__(self, failslab, *args, **kwargs):
        self.arming = failslab.failing(*args, **kwargs)
        self.stack, self.excuses = [], []

    @contextmanager
    def armed(self):
        with self.arming as self.stack:
            yield

    def excuse(self, outcome):
        """Notes an error that the caller was told of, and that only the fault can explain."""
        self.excuses.append(outcome)


def run(story, new_fault, repeats):
    """A guest that stalls for longer than a brisk message lasts gets two more chances. Each goes in `repeats`."""
    for chances in (2, 1, 0):
        started, fault = time.monotonic(), new_fault()
        try:
            story(fault)
            assert fault.stack or not fault.excuses, f"{fault.excuses} without a fault"
            return fault.stack
        except Exception as error:
            if not chances or not isinstance(error, AssertionError) or time.monotonic() - started < BRISK_SECONDS:
                error.add_note("The allocation that failed:\n  " + "\n  ".join(fault.stack))
                raise
            repeats.append(error)
            print(
                f"# REPEATED after {time.monotonic() - started:.0f} s. The fault: {' < '.join(fault.stack) or 'none'}"
            )
            for line in traceback.format_exc().splitlines():
                print(f"#   {line}", flush=True)


def sweep_text(story, name, text, reaches, **filters):
    """Goes on until a run has too few allocations. Those of the contexts in `reaches` must have been among them."""
    fired, stacks, repeats = Counter(), set(), []
    with Failslab() as failslab:
        # A pass can step over the few allocations of a context, if only because a resend shifts the numbers.
        for passes in range(STRIDE + 4):
            for nth in count(1 + passes % STRIDE, STRIDE):
                if not (stack := run(story, lambda nth=nth: Fault(failslab, nth, text, **filters), repeats)):
                    break
                fired[context_of(stack)] += 1
                stacks.add(tuple(stack))
            if set(reaches.split()) <= set(fired):
                counts = f"{fired.total()} faults on {len(stacks)} stacks, {len(repeats)} stories repeated"
                print(f"# {name}: {counts}, {dict(fired)}", flush=True)
                return
    raise AssertionError(f"{name}: wanted faults in {reaches}, got {dict(fired)}: {stacks}")


def sweep(story, driver="rdma_rxe", **modules):
    """Takes the modules in turn, each with the contexts that it must reach. A driver would warn, so it is spared."""
    for module, reaches in modules.items():
        sweep_text(story, module, text_range(module), reaches, but_not=text_range(driver))
