"""What a project's own files say of how it is run. Its source is never read."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from ackcheck._init.documents import document_in, table, text_in, text_of, texts_of
from ackcheck._init.functions import Function, function_in
from ackcheck._init.variables import registries_in, usable
from ackcheck.harness.config.addresses import Endpoint

_COMPOSE = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_EXAMPLES = (
    ".env.example",
    ".env.sample",
    ".env.template",
    ".env.dist",
    "example.env",
    "env.example",
)
_IS_AN_EXAMPLE = re.compile(r"example|sample|template")
_WORKER = re.compile(r"work|consum|celery|sidekiq|dramatiq|queue|jobs", re.IGNORECASE)
_MIGRATIONS = {
    "manage.py": "python manage.py migrate",
    "alembic.ini": "alembic upgrade head",
    "migrations/alembic.ini": "flask db upgrade",
    "prisma/migrations": "node_modules/.bin/prisma migrate deploy",
    "prisma/schema.prisma": "node_modules/.bin/prisma db push",
    "flyway.conf": "flyway migrate",
    "flyway.toml": "flyway migrate",
    "db/schema.rb": "bin/rails db:schema:load",
    "bin/rails": "bin/rails db:migrate",
}
_SCRIPTS = (
    *("migrations", "*/migrations", "*/*/migrations", "db/migration", "drizzle"),
    *("src/main/resources/db/migration", "db/structure.sql"),
    *("schema.sql", "init.sql", "*/schema.sql", "*/init.sql"),
)
_IMAGES = {"postgres": r"postgres|postgis|pgvector|timescale", "mysql": r"mysql|mariadb"}
_IMAGES["redis"] = r"redis|valkey"
_REGISTRY_SETTING = re.compile(
    r"(?m)^[^#\n]*?schema[.:\s]+registry[.:\s]+url\W+(?:\w+:)?(https?://[\w.:-]+)"
)
_INTERPOLATED = re.compile(r"\$\$|\$\{(\w+)(?::?-([^}]*)|[^}]*)\}")


@dataclass(frozen=True)
class Project:
    folder: Path
    command: Sequence[str]
    """Empty if none was given, and none is found."""
    env: Mapping[str, str]
    migration: Sequence[str]
    scripts: str | None
    """A file or a folder of SQL."""
    servers: Mapping[str, str]
    """The kind of each store that the Compose file runs, by its host's name."""
    function: Function | None
    registries: Sequence[Endpoint]


def project_in(folder: Path, given: Sequence[str]) -> Project:
    """`given` is a command, which may open with variables, as in a shell."""
    documents = (document_in(folder / name) for name in _COMPOSE)
    services = next(filter(None, (table(each, "services") for each in documents)), {})
    service, function = _service_for(services, given), function_in(folder)
    env = next(filter(None, (_dotenv(folder / name) for name in _EXAMPLES)), {})
    for name in filter(_IS_AN_EXAMPLE.search, texts_of(service, "env_file")):
        env |= _dotenv(folder / name)
    env |= {name: _filled(value, env) for name, value in _environment(service)}
    typed = list(itertools.takewhile(re.compile(r"\w+=").match, given))
    given, own = given[len(typed) :], dict(word.split("=", 1) for word in typed)
    own = (function.env if function else {}) | own
    servers = {
        name: kind
        for name in services
        for kind, images in _IMAGES.items()
        if re.search(rf"(^|/)({images})(ql|db)?(:|$)", text_of(services[name], "image"))
    }
    command = given or (function.command if function else _command(folder, service, env))
    env = usable({name: value for name, value in env.items() if name not in os.environ} | own)
    return Project(
        folder,
        command,
        env,
        _migration(folder),
        _scripts(folder, services),
        servers,
        function,
        [*registries_in(env), *_spring_registries(folder)],
    )


def _service_for(services: Mapping[str, Any], command: Sequence[str]) -> dict[str, Any]:
    """The one that is most like the worker."""

    def likeness(name: str) -> tuple[int, bool, bool]:
        words = " ".join(texts_of(services[name], "command")).split()
        is_worker = bool(_WORKER.search(" ".join([name, *words])))
        return len({*words} & {*command}), is_worker, "build" in table(services[name])

    own = [name for name in services if "build" in table(services[name]) or likeness(name)[0]]
    own = own or [name for name in services if likeness(name)[1]]
    return table(services[max(own, key=likeness)]) if own else {}


def _command(folder: Path, service: Mapping[str, Any], env: Mapping[str, str]) -> Sequence[str]:
    processes = _procfile(folder)
    others = [name for name in processes if name not in ("web", "release")]
    if name := next(filter(_WORKER.search, others), next(iter(others), None)):
        return _words(processes[name])
    lines = [_filled(line, env) for line in texts_of(service, "command")]
    if lines:
        return lines if isinstance(service["command"], list) else _words(lines[0])
    scripts = table(document_in(folder / "package.json"), "scripts")
    plain = [name for name in scripts if not re.search(r"dev|test|build|watch", name)]
    name = next(filter(_WORKER.search, plain), "start")
    return ["npm", "run", name] if name in scripts else []


def _migration(folder: Path) -> Sequence[str]:
    known = [line for file, line in _MIGRATIONS.items() if (folder / file).exists()]
    if len(nested := list(folder.glob("*/manage.py"))) == 1:
        known.append(f"python {shlex.quote(str(nested[0].relative_to(folder)))} migrate")
    if line := next(iter(known), None) or _procfile(folder).get("release"):
        return _words(line)
    scripts = table(document_in(folder / "package.json"), "scripts")
    names = (name for name in ("migrate", "db:migrate", "migration:run") if name in scripts)
    return next((["npm", "run", name] for name in names), [])


def _scripts(folder: Path, services: Mapping[str, Any]) -> str | None:
    volumes = (volume for each in services.values() for volume in texts_of(each, "volumes"))
    at_start = [each.split(":")[0] for each in volumes if ":/docker-entrypoint-initdb.d" in each]
    usual = (str(p.relative_to(folder)) for each in _SCRIPTS for p in sorted(folder.glob(each)))
    own = (name for name in usual if not name.startswith((".", "node_modules", "vendor")))
    for name in itertools.chain(at_start, own):
        path = folder / name
        if any(path.rglob("*.sql")) if path.is_dir() else path.suffix == ".sql" and path.is_file():
            return os.path.normpath(name)
    return None


def _spring_registries(folder: Path) -> Iterator[Endpoint]:
    """A setting that takes its value from a variable has that variable's default."""
    for file in sorted(folder.glob("src/main/resources/application.*")):
        for url in _REGISTRY_SETTING.findall(text_in(file)):
            yield from registries_in({"schema.registry.url": url})


def _procfile(folder: Path) -> dict[str, str]:
    return dict(re.findall(r"(?m)^([\w-]+):\s*(\S.*?)\s*$", text_in(folder / "Procfile")))


def _words(line: str) -> list[str]:
    with suppress(ValueError):
        if not re.search(r"[$|&;<>*`]|^\w+=", line):
            return shlex.split(line)
    return ["sh", "-c", line]


def _dotenv(file: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in parse_stream(StringIO(text_in(file))):
        if line.key and line.value is not None:
            found[line.key] = _filled(line.value, found)
    return found


def _environment(service: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from (
        (n, v) for n, v in table(service, "environment").items() if isinstance(v, str) and v
    )
    for name, _, value in (line.partition("=") for line in texts_of(service, "environment")):
        if value:
            yield name, value


def _filled(text: str, env: Mapping[str, str]) -> str:
    """From the example's values alone: the shell and `.env` may hold real ones."""
    return _INTERPOLATED.sub(lambda m: (env.get(m[1]) or m[2] or "") if m[1] else "$", text)
