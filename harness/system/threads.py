"""The threads of some programs and their children, as Linux's scheduler sees them."""

import ctypes
import os
import platform
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

CAN_WATCH = os.path.exists("/proc/self/schedstat")
_BLOCKED = b"SZXI"
"""Not R, which may be waiting for a core; D, which waits for a disk; or T, which is frozen."""
_TGKILL = {"x86_64": 234, "aarch64": 131}.get(platform.machine(), -1)
_EXIT_SIGNAL, _FEW = 35, 64
_libc = ctypes.CDLL(None)


class Thread:
    __slots__ = ("_cpu_before", "_files", "id", "pid", "ran")

    def __init__(self, pid: int, thread: int) -> None:
        self.pid, self.id, self.ran = pid, thread, b""
        """`ran` changes whenever it has been on a core."""
        self._files: list[int] = []
        try:
            for name in ("stat", "schedstat"):
                self._files.append(os.open(f"/proc/{pid}/task/{thread}/{name}", os.O_RDONLY))
        except OSError:
            self.close()
            raise
        self._cpu_before = _cpu(self._read(1))

    def cpu(self) -> int:
        """In nanoseconds, since it was found."""
        return max(0, _cpu(self.ran) - self._cpu_before)

    def has_run(self) -> bool:
        """Since this was last asked."""
        before, self.ran = self.ran, self._read(1)
        return before != self.ran

    def is_blocked(self) -> bool:
        stat = self._read(0)
        return not stat or stat[stat.rindex(b")") + 2] in _BLOCKED

    def status(self) -> list[bytes]:
        """The fields of proc_pid_stat(5), from the third. None once it is gone."""
        return self._read(0).rpartition(b")")[2].split()

    def signal(self, number: int) -> None:
        _libc.syscall(_TGKILL, self.pid, self.id, number)

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop())

    def _read(self, which: int) -> bytes:
        try:
            return os.pread(self._files[which], 1024, 0) if self._files else b""
        except OSError:
            return b""


@dataclass(eq=False)
class Member:
    """One process."""

    pid: int
    parent: int
    root: int
    """The program that it is, or descends from."""
    threads: dict[int, Thread] = field(default_factory=dict)


class Family:
    """To see that all threads were blocked at one instant: `mark`, `follow`, then `stood_still`."""

    def __init__(self) -> None:
        self.members: dict[int, Member] = {}
        self.ended: list[int] = []
        """The ids of threads that have gone, for the caller to take."""
        self._roots: set[int] = set()
        self._seen: set[str] = set()
        self._cpu_of_ended = 0
        self._last_id = 0
        self._last_id_when_still: int | None = None
        """While all stand still, none is half way through starting another."""
        self._last_to_move: Thread | None = None

    def threads(self) -> Iterator[Thread]:
        for member in self.members.values():
            yield from member.threads.values()

    def mark(self) -> None:
        for thread in self.threads():
            thread.has_run()

    def follow(self, roots: Collection[int]) -> None:
        """Find the processes and threads that have come or gone."""
        with open("/proc/loadavg", "rb", buffering=0) as file:  # it ends with the latest id given
            self._last_id = int(file.read().rpartition(b" ")[2])
        if not self._roots.issuperset(roots):
            self._seen.clear()
            self._last_id_when_still = None
        elif self._last_id == self._last_id_when_still and not self._any_gone():
            return
        self._roots = set(roots)
        self._adopt(self._maybe_new())
        for member in list(self.members.values()):
            self._list_threads(member)

    def stood_still(self) -> bool:
        """Whether each thread is blocked, and has not run since `mark`."""
        moved = (thread for thread in self.threads() if not thread.is_blocked() or thread.has_run())
        self._last_to_move = next(moved, None)
        if self._last_to_move is None:
            self._last_id_when_still = self._last_id
        return self._last_to_move is None

    def still_runs(self) -> bool:
        """Whether the thread that did not stand still is running now. That is quick to tell."""
        thread = self._last_to_move
        return thread is not None and thread.has_run() and not thread.is_blocked()

    def cpu_seconds(self) -> float:
        return (self._cpu_of_ended + sum(thread.cpu() for thread in self.threads())) / 1e9

    def close(self) -> None:
        for thread in self.threads():
            thread.close()
        self.members.clear()

    def _any_gone(self) -> bool:
        return not all(thread.ran for thread in self.threads())

    def _maybe_new(self) -> Collection[int]:
        """Ids are given in turn, and to try a few is quicker than to list every process."""
        since = self._last_id_when_still
        if since is not None and 0 <= self._last_id - since <= _FEW:
            self._seen.clear()
            return range(since + 1, self._last_id + 1)
        before, self._seen = self._seen, set(os.listdir("/proc"))
        return [int(name) for name in self._seen - before if name.isdecimal()]

    def _adopt(self, pids: Collection[int]) -> None:
        """A process belongs by its parent or, once that has gone, by its session."""
        others = {}
        for pid in set(pids) - self.members.keys():
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
                if fields[_EXIT_SIGNAL] != b"-1":  # or it is only a thread
                    others[pid] = int(fields[1]), int(fields[3])
        while found := {
            pid: root for pid, links in others.items() if (root := self._root_of(pid, *links))
        }:
            for pid, root in found.items():
                self.members[pid] = Member(pid, others.pop(pid)[0], root)

    def _root_of(self, pid: int, parent: int, session: int) -> int:
        if pid in self._roots or session in self._roots:
            return pid if pid in self._roots else session
        return self.members[parent].root if parent in self.members else 0

    def _list_threads(self, member: Member) -> None:
        try:
            ids = set(map(int, os.listdir(f"/proc/{member.pid}/task")))
        except OSError:
            ids = set()
        for gone in member.threads.keys() - ids:
            thread = member.threads.pop(gone)
            self._cpu_of_ended += thread.cpu()
            self.ended.append(gone)
            thread.close()
        for new in ids - member.threads.keys():
            with suppress(FileNotFoundError, ProcessLookupError):
                member.threads[new] = Thread(member.pid, new)
        if not ids:
            del self.members[member.pid]


def _cpu(schedstat: bytes) -> int:
    return int(schedstat.partition(b" ")[0] or 0)
