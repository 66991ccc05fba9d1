"""The config's text, from what a project says and what its worker was seen to do. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ackcheck._init.messages import messages_for
from ackcheck._init.project import Project
from ackcheck._init.servers import STORES
from ackcheck._init.toml import command_line, comment, line
from ackcheck._init.traffic import BY_VARIABLE
from ackcheck._init.variables import addresses_in
from ackcheck._init.watch import Seen
from ackcheck.harness.config.addresses import Endpoint
from ackcheck.harness.config.services import REGISTRY
from ackcheck.harness.system.network import is_local

_NAMES = {"postgres": "db", "mysql": "db", "redis": "cache", "aws": "aws"}


class Draft:
    def __init__(self, project: Project, seen: Seen, kind: str, scripts: str | None) -> None:
        self._project, self._seen, self._scripts = project, seen, scripts
        self._queues = seen.queues if seen.queues and seen.queues.kind == kind else None
        self._kind, self._taken = kind, {"broker", "queue", "files"}
        self._watched = defaultdict[str, list[Endpoint]](list)
        for protocol, at in seen.places:
            self._watched[protocol].append(at)
        known = {at for _, at in seen.places}
        self._named = defaultdict[str, list[Endpoint]](list)
        """By variables, and not used at start."""
        for protocol, named in addresses_in(project.env, project.servers):
            at = Endpoint("localhost", named.port) if is_local(named.host) else named
            if at not in known:
                known.add(at)
                self._named[protocol].append(at)
        self._has_state = False
        self.learned: list[str] = []
        self.unknown: list[str] = list(seen.problems)
        self.unknown += [f"what is at {at}: it spoke {said}" for at, said in seen.unknown.items()]
        self.messages = ""
        """How to give them."""
        sections = [self._broker(), self._consumer(), self._variables(), self._registry()]
        sections += [*self._stores(), *self._services(), *self._states(), self._messages()]
        self.text = "\n\n".join(filter(None, sections)) + "\n"

    def _broker(self) -> str:
        queues, function = self._queues, self._project.function
        name = queues.names[0] if queues else function.queue if function else ""
        lines = ["[broker]", line("kind", self._kind)]
        if name:
            lines.append(line("queue", name))
            how = f" ({queues.framework})" if queues and queues.framework else ""
            self.learned.append(f"it reads {name} on {self._kind}{how}")
        else:
            lines.append(line("queue", "orders", "TODO: the queue, topic, subscription or table"))
            self.unknown += [] if function else [f"which queue it reads. {self._seen.ending}"]
        lines += _address(self._watched[self._kind.removesuffix("-fifo")][:1])
        lines += [line(*each) for each in (queues.settings if queues else {}).items()]
        if self._kind.startswith("sqs") and not (queues and queues.settings):
            lines.append('# topic = "orders"  # if SNS feeds it; with raw = true for raw delivery')
        lines += [line("lease", f"{function.lease}s")] if function and function.lease else []
        if function and function.max_attempts:
            lines.append(line("max_attempts", function.max_attempts))
        else:
            gives_up = "a job is given up" if self._kind == "redis" else "the broker dead-letters"
            lines.append(f"# max_attempts = 5  # if {gives_up} in production")
        if queues and queues.framework == "list" and name.endswith(":wait"):
            self.unknown.append("its framework: Bull, and BullMQ before 5, are not supported")
        if queues and not queues.polled:
            self.unknown.append(f"whether it gets as far as to poll. {self._seen.ending}")
        if queues and (others := queues.names[1:]):
            todo = "Name one that your jobs go to" if self._kind == "redis" else "Test each in turn"
            lines.append(comment(f"It also reads {', '.join(others)}. {todo}."))
        if queues and queues.kind == "postgres" and not queues.framework:
            self.unknown.append("what marks a row as claimed, done or dead: set those in [broker]")
        return "\n".join(lines)

    def _consumer(self) -> str:
        health, function = self._seen.health, self._project.function
        lines = ["[consumer]", command_line("command", self._project.command)]
        if function or self._watched["lambda"]:
            lines.append(line("lambda", function.settings if function else True))
        elif self._kind == "pubsub" and not self._queues:
            lines.append(line("push", "/", "TODO: the path. It must listen on PORT, or on {port}"))
            if health and len(self._seen.ports) == 1:
                health = health.replace(f":{self._seen.ports[0]}/", ":{port}/")
        if health:
            lines.append(line("health", health, "take out if this restarts nothing in production"))
            self.learned.append(f"its health check is {health}")
        return "\n".join(lines)

    def _variables(self) -> str:
        env = self._project.env
        if empty := [name for name in env if not env[name]]:
            self.unknown.append(f"the values of {', '.join(empty)}, which are left empty")
        head = "[consumer.env]  # from the project's own examples, with dummies for secrets"
        return "\n".join([head, *(line(*each) for each in env.items())]) if env else ""

    def _registry(self) -> str:
        """Its addresses are then no provider's."""
        named = self._project.registries
        named = [Endpoint("localhost", at.port) if is_local(at.host) else at for at in named]
        places = list(dict.fromkeys([*self._watched[REGISTRY], *named]))
        if not places:
            return ""
        hosts = [at.host for at in places if at in self._watched["tls"] + self._named["tls"]]
        for found in (self._watched, self._named):
            found |= {p: [at for at in found[p] if at not in places] for p in ("http", "tls")}
        self.learned.append(f"it uses a schema registry at {places[0]}")
        self.unknown.append("its schemas: name each file in subjects")
        subject = f"{self._queues.names[0] if self._queues else 'orders'}-value"
        lines = [f"[services.{self._name('registry')}]", line("kind", REGISTRY)]
        lines += [line("host", hosts[0])] if hosts else _address(places)
        todo = f'subjects."{subject}" = "order.avsc"  # TODO: or a .proto, or a JSON Schema'
        return "\n".join([*lines, comment(todo)])

    def _stores(self) -> Iterator[str]:
        set_up = False
        for kind in STORES:
            places = [*self._watched[kind], *self._named[kind]]
            if kind == self._kind == "redis" and len(places) == 1:
                self._has_state, places = True, []  # the broker's keys are a store unasked
            for own in [places] * bool(places) if kind == "aws" else ([at] for at in places):
                name = self._name(_NAMES[kind])
                lines = [f"[stores.{name}]", line("kind", kind), *_address(own)]
                if kind == "aws":
                    lines.append('# setup_command = "..."  # TODO: makes the tables and buckets')
                    self.unknown.append("which DynamoDB tables and S3 buckets it needs")
                elif kind != "redis" and not set_up:
                    lines, set_up = [*lines, *self._set_up()], True
                    if self._queues and self._queues.bookkeeping:
                        lines += ["", f"[state.{name}]", line("skip", self._queues.bookkeeping)]
                self._has_state = True
                self.learned.append(f"it uses {kind}{_at(own[0])}")
                yield "\n".join(lines)
        if self._seen.migrated and not set_up:
            yield f"[run]\n{command_line('reset', self._project.migration)}"

    def _set_up(self) -> list[str]:
        if self._seen.migrated:
            return [command_line("setup_command", self._project.migration)]
        if self._scripts:
            return [line("setup", self._scripts)]
        if self._seen.made_tables:
            return []
        self.unknown += [] if self._seen.problems else ["how the database's tables are made"]
        return ['# setup = "schema.sql"  # TODO: a file, a dump or a folder; or setup_command']

    def _services(self) -> Iterator[str]:
        if self._seen.calls_sns and not self._kind.startswith("sqs"):
            self._has_state = True
            lines = [f"[services.{self._name('sns')}]", line("kind", "sns")]
            yield "\n".join([*lines, *_address(self._watched["sqs"])])
        for is_used, places in ((True, self._watched), (False, self._named)):
            hosts = {at.host: at for at in places["tls"]}
            found = [(at, [line("host", at.host)]) for at in hosts.values() if _is_a_name(at)]
            found += [(at, _address([at])) for at in places["http"] if at.host not in hosts]
            found += [(at, [line("kind", "smtp"), *_address([at])]) for at in places["smtp"]]
            for at, lines in found:
                if at.host == BY_VARIABLE:
                    self.unknown.append("which other service of AWS it calls")
                    continue
                section = "\n".join([f"[services.{self._name(_name_of(at))}]", *lines])
                self._has_state |= is_used
                self.learned += [f"it calls {at}"] * is_used
                yield section if is_used else comment(f"If a job calls it:\n{section}")

    def _states(self) -> Iterator[str]:
        queues = self._queues
        for queue in queues.expected if queues else ():
            if queues and queue not in queues.names:
                yield f"[state.{self._name(queue)}]\n{line('published', queue)}"
        if not self._has_state:
            yield "[state.files]  # what its jobs write to this folder"

    def _messages(self) -> str:
        queues = self._queues
        framework, queue = (queues.framework, queues.names[0]) if queues else (None, "")
        at = next(iter(self._watched[self._kind]), None)
        section, self.messages = messages_for(framework, self._project.command, queue, at)
        return section

    def _name(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", wanted)
        names = (stem + str(number) * (number > 1) for number in range(1, len(self._taken) + 2))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name


def _address(places: Sequence[Endpoint]) -> list[str]:
    texts = [str(at) for at in places if at.host != BY_VARIABLE]
    return [line("address", texts if texts[1:] else texts[0])] if texts else []


def _at(place: Endpoint) -> str:
    return "" if place.host == BY_VARIABLE else f" at {place}"


def _is_a_name(place: Endpoint) -> bool:
    return not is_local(place.host) and bool(re.fullmatch(r"[a-z\d_.-]*[a-z]\d*", place.host))


def _name_of(place: Endpoint) -> str:
    return place.host.split(".")[-2:][0] if _is_a_name(place) else "api"


def unwatched(project: Project, kind: str) -> str:
    """Where no worker can be watched: a form to fill in."""
    url = '"{queue_url}"' if kind.startswith("sqs") else '"{broker_url}"'
    command = command_line("command", project.command or ["python", "worker.py"])
    function = f"\n{line('lambda', project.function.settings)}" if project.function else ""
    return f"""\
[broker]
kind = "{kind}"  # TODO
queue = "orders"  # TODO: the queue, topic, subscription or table

[consumer]
{command}  # TODO{function}

[consumer.env]  # TODO: the variables that your worker reads
BROKER_URL = {url}
PAYMENTS_URL = "{{payments_url}}"
# DATABASE_URL = "{{db_url}}"

[services.payments]  # TODO: one for each HTTP API that it calls
idempotency_header = "Idempotency-Key"  # leave out if the real one has none

# [stores.db]
# kind = "postgres"  # postgres, sqlite, mysql, redis or aws
# setup = "schema.sql"  # a file, a dump or a folder; or setup_command

{messages_for(None)[0]}
"""
