"""Finds the secrets in a config, in the `.env` files beside it, and in our environment."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv.parser import parse_stream

from ackcheck.harness.config.placeholders import is_placeholder
from ackcheck.harness.config.schema import Config, commands_of, consumers_of, folder_of, urls_of
from ackcheck.harness.system.redaction import TOKEN, is_secret_name, labelled

_SHORTEST = 6
"""A shorter value, such as `1` or `guest`, is also an ordinary word."""
_LONGEST_DOTENV = 1_000_000
_ORDINARY = frozenset(
    {"ackcheck", "postgres", "localhost", "disabled", "enabled", "default", "secret", "password"}
)
# In a row or a log, a key is mostly the business's own. In a setting it is a secret.
_KEY = re.compile(r"(^|[_-])KEYS?(_|$)", re.IGNORECASE)
_PLAIN_NAME = re.compile(
    r"(ROUTING|PARTITION|ORDERING|IDEMPOTENCY|BINDING|PRIMARY|SORT|PUBLIC)[_-]KEY"
    r"|[_-](FILE|PATH|DIR|SOCK|HEADER|FIELD|PREFIX|HOST|USER|(DB|USER)?NAME)$",
    re.IGNORECASE,
)
_URL_OR_WORD = re.compile(r"(?:https?://[^/]+|\{[\w-]+_url\})(/[^?#]*).*|([\w:.+=-]+)")


def secrets_of(config: Config) -> list[str]:
    consumers = consumers_of(config).values()
    settings = [pair for each in consumers for pair in each.env.items()]
    settings += [("", url) for url in urls_of(config)]
    settings += [("", f"http://worker{each.push.path}") for each in consumers if each.push]
    for words in commands_of(config):
        settings += [(flag * flag.startswith("-"), word) for flag, word in pairwise(words)]
        settings += [word.partition("=")[::2] for word in words if word.startswith("-")]
    own = (secret for name, value in settings for secret in secrets_in({name: value}))
    return list(dict.fromkeys([*own, *secrets_around(folder_of(config))]))


def secrets_around(folder: Path) -> list[str]:
    """Those that a program which runs there may come by, whatever the config says."""
    settings = [*_dotenv(folder), *os.environ.items()]
    return [secret for name, value in settings for secret in secrets_in({name: value})]


def is_secret_setting(name: str) -> bool:
    return bool(is_secret_name(name) or _KEY.search(name)) and not _PLAIN_NAME.search(name)


def secrets_in(env: Mapping[str, str]) -> list[str]:
    """The values of variables with secret-looking names, and the secrets inside others."""
    found = dict.fromkeys(secret for pair in env.items() for secret in _candidates(*pair))
    plausible = (text for text in found if len(text) >= _SHORTEST and not is_placeholder(text))
    return [text for text in plausible if text.lower() not in _ORDINARY]


def _dotenv(folder: Path) -> Iterator[tuple[str, str]]:
    for file in filter(Path.is_file, sorted({*folder.glob(".env*"), *folder.glob("*.env")})):
        # What we may not read, our workers may not either.
        with suppress(PermissionError), file.open(encoding="utf-8-sig", errors="replace") as text:
            lines = parse_stream(StringIO(text.read(_LONGEST_DOTENV)))
            yield from ((line.key, line.value) for line in lines if line.key and line.value)


def _candidates(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _candidates(f"{name}_{key}", item)
        return
    value = str(value).strip()
    if is_secret_setting(name):
        yield from [value, *map(str.strip, value.splitlines())]
    for text in (value[start:end] for start, end in labelled(value)):
        yield from (unquote(text), text, text.strip("{}").rpartition(" ")[2])
    if found := _URL_OR_WORD.fullmatch(value):
        yield from TOKEN.findall(found[1] or found[2])
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            yield from _candidates(name, json.loads(value, strict=False))
    # The settings of a connection string, a query or a flag.
    for key, text in re.findall(r"(?:^-+|[;?&])\s*([\w .-]{1,40}?)\s*=([^;?&]+)", value):
        yield from _candidates(key, unquote(text))
