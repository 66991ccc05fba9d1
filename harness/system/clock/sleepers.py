"""The threads that wait on a shared clock: when each will wake, and waking those that are due."""

import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from ackcheck.harness.system.clock.go import GoProcess, is_go, regions_of
from ackcheck.harness.system.clock.shared import NANOSECONDS, WAKE, SharedClock
from ackcheck.harness.system.sockets import has_tcp
from ackcheck.harness.system.threads import Family, Member, Thread

_STACK, _CAUGHT = 25, 31
"""In `Thread.status`. A process's stack moves when it runs another program."""


class Sleeper(NamedTuple):
    """Times are in seconds."""

    left: float
    length: float
    longest_run_out: float
    """Of its thread's earlier waits. A longer wait may be a timeout that is not meant to end."""
    in_server: bool
    reading: bool = False
    """It waits for one socket. An answer that comes before it is woken is in time, however late."""


class Sleepers:
    def __init__(self, clock: SharedClock, family: Family) -> None:
        self._clock, self._family = clock, family
        self._on_clock: dict[Member, bytes] = {}
        self._go: dict[Member, GoProcess] = {}
        self._go_waits: dict[Member, tuple[Thread, bytes, int, int]] = {}
        self._go_run_out: dict[Member, int] = {}
        self._woken: set[tuple[int, int]] = set()
        self._oversleeping, self._skipped_to = False, 0

    def oversleep(self, on: bool) -> None:
        """Have short waits last until the next skip, so that threads that poll come to a stop."""
        self._oversleeping = on
        self._clock.oversleep(NANOSECONDS // 2 if on else 0)

    def admit(self) -> str | None:
        """Check that each process reads the clock. Names one that does not."""
        while self._family.ended:
            self._clock.forget(self._family.ended.pop())
        members, stranger = self._family.members, None
        for member in members.values():
            status = main.status() if (main := member.threads.get(member.pid)) else []
            if not status or status[0] == b"Z" or self._on_clock.get(member) == status[_STACK]:
                continue
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                if why := self._why_not(member):
                    stranger = f"{psutil.Process(member.pid).name()} {why}"
                else:
                    self._on_clock[member] = status[_STACK]
        self._go = {member: go for member, go in self._go.items() if member.pid in members}
        return stranger

    def waiting(self) -> Iterator[Sleeper]:
        """Call it while all threads are blocked."""
        now, servers = self._clock.now(), self._clock.servers
        for member in self._family.members.values():
            waits = [self._go_wait(member, now)] if member in self._go else []
            for thread in member.threads:
                due, length, run_out, alarm = self._clock.waits_of(thread)
                waits += [(due, length, run_out)] if due else []
                waits += [(alarm, alarm - now, 0)] if alarm else []
            for due, length, run_out in waits:
                # What the last skip did not wake was left by a dead thread that had this id.
                if due > (self._skipped_to if self._oversleeping else now):
                    spans = (max(0, due - now), abs(length), run_out)
                    left, whole, longest = (span / NANOSECONDS for span in spans)
                    yield Sleeper(left, whole, longest, member.root in servers, length < 0)

    def skip(self, seconds: float) -> None:
        """Move the clock. Nothing wakes before `wake`."""
        self._clock.skip(round(seconds * NANOSECONDS))
        self._woken.clear()
        self._skipped_to = self._clock.now()
        for go in self._go.values():
            go.follow()

    def wake(self) -> bool:
        """Signal each thread whose time has come, once. Whether there was any.

        A parent is left for the next call: it may kill a child whose heartbeat is late, as
        gunicorn does. So is a read that would time out, as the others may yet answer it.
        """
        now, woken = self._clock.now(), len(self._woken)
        overdue = list(self._overdue(self._skipped_to if self._oversleeping else now))
        parents = {member.parent for member, _, _ in overdue}
        for member, (thread, _, due, length) in list(self._go_waits.items()):
            if due <= now:
                del self._go_waits[member]
                self._go_run_out[member] = max(length, self._go_run_out.get(member, 0))
                self._woken.add((thread.id, due))
                thread.signal(signal.SIGURG)  # Go sends itself this, and then looks at its timers
        ready = [(thread, time) for member, thread, time in overdue if member.pid not in parents]
        first = [(thread, time) for thread, time in ready if not self._times_out(thread, time)]
        for thread, time in first if first or len(self._woken) > woken else ready:
            self._woken.add((thread.id, time))
            if (status := thread.status()) and int(status[_CAUGHT]) >> (WAKE - 1) & 1:
                thread.signal(WAKE)
        return len(self._woken) > woken

    def _times_out(self, thread: Thread, time: int) -> bool:
        due, length, run_out, _ = self._clock.waits_of(thread.id)
        return time == due and -length > run_out

    def _overdue(self, now: int) -> Iterator[tuple[Member, Thread, int]]:
        for member in self._family.members.values():
            for thread in member.threads.values():
                due, _, _, alarm = self._clock.waits_of(thread.id)
                for time in {due, alarm}:
                    if 0 < time <= now and (thread.id, time) not in self._woken:
                        yield member, thread, time

    def _go_wait(self, member: Member, now: int) -> tuple[int, int, int]:
        """The kernel tells a wait's length, and not its start. That is when it was first seen."""
        known = self._go_waits.get(member)
        if known is None or known[0].ran != known[1]:
            self._go_waits.pop(member, None)
            for thread in member.threads.values():
                if length := self._go[member].timeout_of(thread.id):
                    self._go_waits[member] = (thread, thread.ran, now + length, length)
                    break
        _, _, due, length = self._go_waits.get(member, (None, b"", 0, 0))
        return due, length, self._go_run_out.get(member, 0)

    def _why_not(self, member: Member) -> str | None:
        self._go.pop(member, None)
        try:
            regions = regions_of(member.pid)
            if is_go(member.pid, regions):
                self._go[member] = GoProcess(member.pid, regions, self._clock)
                return None
            if any(region.name == str(self._clock.file) for region in regions):
                return None
            why = "does not load the clock: it is static, not built for glibc, or drops LD_PRELOAD"
        except (FileNotFoundError, ProcessLookupError):
            raise
        except OSError as error:
            why = f"cannot be given the clock: {error.strerror or error}"
        return None if self._is_a_launcher(member) else why

    def _is_a_launcher(self, member: Member) -> bool:
        """As `tini` is. It has started another process, and talks to nothing itself."""
        has_child = any(other.parent == member.pid for other in self._family.members.values())
        with suppress(psutil.AccessDenied):
            return has_child and not has_tcp(member.pid)
        return False
