"""Tells from commands alone which framework sends them, and for which queue. No I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ackcheck.adapters.redis.commands import SCRIPTS
from ackcheck.adapters.redis.profile import Profile
from ackcheck.adapters.redis.profiles import PROFILES
from ackcheck.adapters.redis.wire import Words

_BLANKS = " \t\n\r\x0b\x0c"
_STAND_INS = "".join(chr(0xE000 + ord(blank)) for blank in _BLANKS)
_HIDE, _SHOW = str.maketrans(_BLANKS, _STAND_INS), str.maketrans(_STAND_INS, _BLANKS)
_CONTROL = re.compile(r".*\.pidbox(\x06\x16\d|:\d)?")
"""The lists on which Celery's workers answer each other."""
_NAME = re.compile(r"\{([a-z_]+)\}")


def text(word: bytes) -> str:
    return word.decode(errors="surrogateescape")


def raw(word: str) -> bytes:
    return word.encode(errors="surrogateescape")


def filled(template: str, names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda found: names.get(found[1], found[0]), template)


@lru_cache(maxsize=1024)
def pattern(template: str, **names: str) -> re.Pattern[str]:
    """For `lines`. An empty template fits nothing."""
    escaped = {name: re.escape(value.translate(_HIDE)) for name, value in names.items()}
    return re.compile(filled(template, escaped) or "(?!)", re.MULTILINE | re.ASCII)


def lines(words: Words) -> str:
    """A command as profiles speak of it: words with one space between them, and none inside.

    A script is `SCRIPT keys arguments`. A pop has a line for each key, without its timeout, and a
    move is named by the end that it takes from: `BRMOVE from to`.
    """
    name, *rest = (text(word).translate(_HIDE) for word in words)
    name, said = name.upper(), [word.upper() if len(word) < 8 else "" for word in rest]
    if name in SCRIPTS:
        return " ".join(["SCRIPT", *rest[2:]])
    if name in ("BLPOP", "BRPOP", "BZPOPMIN"):
        return "\n".join(f"{name} {key}" for key in rest[:-1])
    if name in ("LPOP", "RPOP"):
        return " ".join([name, *rest[:1]])
    if name in ("LMPOP", "BLMPOP") and (end := next((w for w in said if w in _ENDS), None)):
        keys = rest[1 + (name == "BLMPOP") : said.index(end)]
        return "\n".join(f"{name[:-5]}{end[0]}POP {key}" for key in keys)
    if name in ("LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH") and len(rest) >= 2:
        end = "L" if said[2:3] == ["LEFT"] else "R"
        return f"{'B' * name.startswith('B')}{end}MOVE {rest[0]} {rest[1]}"
    if name == "XREADGROUP" and "STREAMS" in said[3:]:
        streams = rest[said.index("STREAMS", 3) + 1 :]
        return "\n".join(f"{name} {key} {rest[1]}" for key in streams[: len(streams) // 2])
    return " ".join([name, *rest])


_ENDS = ("LEFT", "RIGHT")


@dataclass(frozen=True)
class Sighting:
    profile: Profile
    prefix: str
    queue: str
    polls: bool
    """Or else it enqueues."""
    shown: Mapping[str, str]
    """The other groups of the pattern."""


class Recogniser:
    def __init__(self, profiles: Iterable[Profile]) -> None:
        self._profiles = list(profiles)
        self.prefixes = {each.name: "" for each in self._profiles if not each.sign}
        """Of each framework that may be in use."""

    def keep_to(self, profile: Profile) -> None:
        self._profiles = [profile]

    def is_housekeeping(self, key: str) -> bool:
        """Whether a framework that may be in use keeps this key for itself."""
        return bool(_CONTROL.fullmatch(key)) or any(
            re.fullmatch(filled(PROFILES[name].own, {"p": re.escape(p), "q": ".+"}), key)
            for name, p in self.prefixes.items()
            if key
        )

    def sightings(self, said: str) -> Iterator[Sighting]:
        for profile in self._profiles:
            if profile.name not in self.prefixes:
                if not (sign := pattern(profile.sign).search(said)):
                    continue
                self.prefixes[profile.name] = sign["p"].translate(_SHOW)
            prefix = self.prefixes[profile.name]
            for polls, template in ((True, profile.polls), (False, profile.enqueues)):
                for found in pattern(template, p=prefix).finditer(said):
                    groups = {n: v.translate(_SHOW) for n, v in found.groupdict().items() if v}
                    yield Sighting(profile, prefix, groups.pop("q"), polls, groups)


def framework_of(commands: Sequence[Words]) -> tuple[str, list[str]] | None:
    """The `framework` of a worker that has sent these commands, and the queues that it polls.

    They may be in any order, as a sign comes on another connection than the polls.
    """
    recogniser, found = Recogniser(PROFILES.values()), dict[str, dict[str, None]]()
    distinct = list(dict.fromkeys(map(lines, filter(None, commands))))
    for said in distinct * 2:
        for seen in recogniser.sightings(said):
            if seen.polls and not _CONTROL.fullmatch(seen.queue):
                found.setdefault(seen.profile.name, {})[seen.queue] = None
    return next(((name, list(found[name])) for name in PROFILES if name in found), None)
