# SPDX-License-Identifier: GPL-2.0
"""Programs that are killed at any point, and messages that are lost."""

import time

from lib.system import start

PORT = 7100


def kill_programs(run, rng):
    """The server is never gone for long, so the other guest's clients mostly find one."""
    programs = {}
    try:
        while run.goes_on():
            far = rng.choice((run.far_steady, run.far_flaky))
            cmtime = f"cmtime -c 8 -q {rng.randrange(1 << 16, 1 << 22)} -p {PORT + 1}"
            role, command = rng.choice(
                (
                    ("server", f"rping -s -P -a 0.0.0.0 -p {PORT}"),
                    *[("client", f"stdbuf -oL rping -c -V -v -C {rng.randint(1, 20)} -a {far.ip} -p {PORT}")] * 3,
                    ("storm's server", f"{cmtime} -b {rng.choice((run.steady, run.flaky)).ip}"),
                    ("storm", f"{cmtime} -s {far.ip}"),
                )
            )
            if role in programs:
                end(run, programs.pop(role))
            programs[role] = start(f"exec {command}")
            time.sleep(rng.expovariate(1 / 4))
    finally:
        for program in programs.values():
            end(run, program)


def end(run, program):
    run.count("programs killed", program.poll() is None)
    program.kill()
    output, _ = program.communicate()
    assert "data mismatch" not in output, output
    run.count("pings", output.count("ping data"))


def lose(run, rng):
    while run.goes_on():
        percent, seconds = rng.choice(((0, 10), (2, 20), (10, 20), (30, 10), (100, 3)))
        with run.steady.losing(percent, surely=False) as dropped:
            time.sleep(rng.uniform(1, seconds))
            run.count("messages lost", dropped())
