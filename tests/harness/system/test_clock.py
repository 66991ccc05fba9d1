"""A program in any language sleeps for five minutes of a skip, and reads that they have passed."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest

from ackcheck.adapters.servers import clock_library
from ackcheck.adapters.servers.cache import Cache
from ackcheck.adapters.servers.java import find_java
from ackcheck.harness.control.stride import stride
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.lease_timer import LeaseTimer
from ackcheck.harness.runtime.clock import Clock
from ackcheck.harness.runtime.gate import Gate
from ackcheck.harness.system.clock.shared import _THREAD, SharedClock
from ackcheck.harness.system.clock.timers import Timers
from ackcheck.harness.system.processes import Process
from ackcheck.suites.reference import reference_config
from tests.support import LIMIT
from tests.toolchains import tool

SLEEPERS = Path(__file__).with_name("sleepers")
PYTHON = [sys.executable, "sleeper.py"]


async def slept(session, shared, command, prepare=lambda *_: None, mid_job=False):
    """By its monotonic clock and by its wall clock; or else the name of a process with neither."""
    timers = Timers()
    timers.moves = True
    with closing(Clock(timers, shared)) as clock:
        env, owner = os.environ | clock.variables(os.environ), session.resources.process_owner
        process = await Process.start(owner, command, env, SLEEPERS, keep_stdout=True)
        clock.watch(process)
        prepare(clock, shared, process)
        try:
            while not process.exited.is_set():
                await asyncio.sleep(0.001)
                if await clock.is_quiet(lambda: True) and not process.exited.is_set():
                    if stranger := clock.stranger():
                        return stranger
                    if sleepers := clock.sleepers():
                        await clock.skip(stride(timers.now(), sleepers, [], 3600, mid_job))
        finally:
            await process.end()
    assert process.status == 0, process.output
    return [float(word) for word in process.stdout.split()]


def on_a_slot(session, *command, **options):
    async def run():
        async with session.adapters.slot() as shared:
            return await slept(session, shared, [str(word) for word in command], **options)

    return session.call(asyncio.wait_for(run(), LIMIT))


def assert_slept_300(seconds):
    steady, wall = seconds
    assert steady >= 299.99
    assert steady < 300 + LIMIT
    assert wall == pytest.approx(steady, abs=1)


@pytest.mark.parametrize(
    "way", ["sleep", "event", "asyncio", "select", "socket", "alarm", "blocked", "c11", "child"]
)
def test_python(session, way):
    assert_slept_300(on_a_slot(session, *PYTHON, way))


def test_an_idle_read_holds_no_skip_back_and_its_answer_still_comes_first(session):
    assert_slept_300(on_a_slot(session, *PYTHON, "answers"))


def test_an_alarm_that_a_dead_thread_left_holds_no_skip_back_while_pollers_oversleep(session):
    def inherit_it(clock, shared, process):
        _THREAD.pack_into(shared._map, _THREAD.size * (process.pid + 1), 0, 0, 0, 1)
        clock.oversleep(True)

    in_a_shell = ["sh", "-c", '"$@"; true', "sh", *PYTHON, "sleep"]
    assert_slept_300(on_a_slot(session, *in_a_shell, prepare=inherit_it, mid_job=True))


def test_node(session):
    assert_slept_300(on_a_slot(session, tool("node"), "sleeper.js"))


def test_java(session):
    assert_slept_300(on_a_slot(session, find_java(Cache()), "Sleeper.java"))


def test_ruby(session):
    assert_slept_300(on_a_slot(session, tool("ruby"), "--disable-gems", "sleeper.rb"))


def test_static_go_on_a_clock_that_has_moved_before(session, tmp_path):
    build = [tool("go"), "-C", SLEEPERS / "go", "build", "-buildvcs=false", "-o", tmp_path / "go"]
    subprocess.run(build, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    for _ in range(2):
        assert_slept_300(on_a_slot(session, tmp_path / "go"))


def test_a_program_that_drops_the_library_is_named(session):
    stranger = on_a_slot(session, "env", "-u", "LD_PRELOAD", "sleep", "300")
    assert stranger.startswith("sleep does not load the clock")


CONNECTS_UNDER_A_TIMER = """
import signal, socket
server = socket.create_server(("127.0.0.1", 0))
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(100):
    with socket.create_connection(server.getsockname(), timeout=60) as client:
        client.sendall(b"x")
        server.accept()[0].close()
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_handled_signal_breaks_no_connect_that_waits_in_the_filter(session):
    async def allow(host, port):
        asyncio.get_running_loop().call_soon(time.sleep, 0.002)  # late for the next question
        return True

    async def run():
        async with session.adapters.slot() as shared:
            env, owner = os.environ | shared.variables(os.environ), session.resources.process_owner
            command = [sys.executable, "-S", "-c", CONNECTS_UNDER_A_TIMER]
            process = await Process.start(owner, command, env, SLEEPERS, decide=allow)
            await process.exited.wait()
            await process.end()
            return process

    process = session.call(asyncio.wait_for(run(), LIMIT))
    assert (process.filtered, process.status) == (True, 0), process.output


def test_a_server_is_watched_only_in_the_trials_that_use_it(session):
    async def watched(name):
        config = reference_config("correct", "sqs", name)
        async with session.adapters.slot() as shared:
            folder = session.resources.process_owner.folder
            namespace = Namespace(
                f"ackcheck_{uuid4().hex[:12]}", folder, Gate().journal, LeaseTimer(), clock=shared
            )
            async with session.adapters.store("database", config, namespace):
                return len(shared.servers_in_use())

    assert [session.call(watched(name)) for name in ("postgres", "sqlite", "postgres")] == [1, 0, 1]


@pytest.mark.exhaustive
def test_the_library_is_built_where_there_is_no_compiler(session, tmp_path, monkeypatch):
    monkeypatch.setenv("ACKCHECK_CACHE", str(tmp_path))
    with monkeypatch.context() as without:
        without.setattr(clock_library.shutil, "which", lambda *_, **__: None)
        library = clock_library.clock_library(Cache())
    with closing(SharedClock(library, session.resources.process_owner)) as shared:
        for way in ("event", "asyncio", "alarm"):
            work = slept(session, shared, [*PYTHON, way])
            assert_slept_300(session.call(asyncio.wait_for(work, LIMIT)))
