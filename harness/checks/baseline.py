"""Decides whether a clean run can be the reference for trials."""

from collections.abc import Hashable, Sequence

from ackcheck.harness.checks.comparing import Comparison
from ackcheck.harness.checks.diagnosis import (
    clues,
    never_called,
    never_fed,
    never_found,
    never_passed,
)
from ackcheck.harness.checks.findings import MOST_FINDINGS, leave_out_line, violations
from ackcheck.harness.checks.names import misnamed
from ackcheck.harness.checks.outline import changes, outlined
from ackcheck.harness.checks.repeats import repeated_effects
from ackcheck.harness.checks.verdict import Judgement, parked_messages, unfinished, unread
from ackcheck.harness.config.file import mistake
from ackcheck.harness.config.foreign import addresses_of
from ackcheck.harness.config.schema import (
    BESIDE_THE_QUEUE,
    Config,
    files_state,
    messages_of,
    onward_state,
    providers_of,
    sql_stores,
    states_of,
)
from ackcheck.harness.learn.clean_run import CleanRun
from ackcheck.harness.learn.idle import Idle
from ackcheck.harness.learn.profile import Profile
from ackcheck.harness.learn.whole_store import NAME, as_pattern, split
from ackcheck.harness.model.ledger import Ledger, Status
from ackcheck.harness.model.results import Finding, FindingKind, Verdict
from ackcheck.harness.model.rows import (
    Reading,
    Row,
    differences,
    payload,
    plain_row,
    text_of,
    without,
)
from ackcheck.harness.model.seeds import touched
from ackcheck.harness.model.steps import Kind, Marker
from ackcheck.harness.system.redaction import shortened

_MOST_NAMED = 10
_CLEAR_IT = "If the store keeps rows from one run to the next, clear it with run.reset"


def judge_clean(profile: Profile, run: CleanRun) -> Judgement:
    config = profile.config
    if repeats := repeated_effects(profile, run.initial, run.seen):
        return Judgement(Verdict.FAIL, repeats)
    if reason := _unusable(config, run):
        return Judgement(Verdict.INCONCLUSIVE, reason=reason)
    findings = []
    for name, state in config.state.items():
        rows = run.seen.state[name].rows
        if state.check:
            findings += violations(name, rows)
        if state.expect is not None:
            findings += _unexpected(name, state.expect, run.seen.state[name])
    return Judgement(Verdict.FAIL, findings) if findings else Judgement(Verdict.PASS)


def judge_pair(profile: Profile, first: CleanRun, second: CleanRun) -> Judgement:
    """Two clean runs must each be usable, and must agree."""
    for run in (first, second):
        if (judgement := judge_clean(profile, run)).verdict is not Verdict.PASS:
            return judgement
    if found := disagreements(profile, first, second):
        return Judgement(Verdict.INCONCLUSIVE, reason="\n".join(found))
    return Judgement(Verdict.PASS)


def is_usable(config: Config, run: CleanRun) -> bool:
    return _unusable(config, run) is None


def disagreements(profile: Profile, first: CleanRun, second: CleanRun) -> list[str]:
    """All of them, each with both values and the line that would leave it out."""
    config, comparison = profile.config, Comparison(profile, first.seen, second.seen)
    keys, found = {message.key for message in messages_of(config)}, dict[Hashable, str]()
    for each in comparison.mismatches:
        table, difference, outline = each.table, each.difference, outlined(each.difference, keys)
        kind = profile.kind_of(table, each.row)
        where = f"two runs without faults left {'.'.join(filter(None, table))} different"
        if difference.instead_of is None:
            line = leave_out_line(config, table, difference.row)
            row = shortened(text_of(outline.row), 200)
            counts = f"{difference.expected} and {difference.actual} times"
            advice = f"If this is only a log, {line}" if line else _CLEAR_IT
            found.setdefault(kind, f"{where}: they have the row {row} {counts}. {advice}")
        for column, one, other in changes(difference, outline) if difference.instead_of else ():
            line = leave_out_line(config, table, difference.row, [column])
            values = " and ".join(shortened(text_of(value), 100) for value in (one, other))
            text = f"{where}, in {column}: {values}. If that is harmless, {line}"
            found.setdefault((kind, column), text)
    for link in () if found else comparison.links():
        line = leave_out_line(config, link.table, link.masked.row, [link.column])
        found[link.table] = (
            f"two runs without faults left {'.'.join(filter(None, link.table))} different, in "
            f"which rows share the id in {link.column}. If that is harmless, {line}"
        )
    return list(found.values())[:MOST_FINDINGS]


def check_names(config: Config, run: CleanRun) -> None:
    """Raises `ConfigError`. A worker that stopped short may not have made its tables yet."""
    if unfinished(config, run.seen.events):
        return
    for name, names in run.names.items():
        if names or judge_clean(Profile.of(config), run).verdict is Verdict.PASS:
            held = {**dict.fromkeys(run.initial[name].tables, ()), **names}
            for key, problem in misnamed(config.state[name], held, name in sql_stores(config)):
                raise mistake(config, f"state.{name}.{key}", problem)


def unobserved(config: Config, run: CleanRun, idle: Idle) -> list[str]:
    notes = list(dict.fromkeys(run.untapped.values()))
    notes += [
        f"timers longer than run.patience: {event.detail}"
        for event in run.seen.events
        if event.marker is Marker.CLOCK_STILL
    ]
    notes += [
        f"state {name} is read by a command: no fault is injected in the store behind it"
        for name, state in config.state.items()
        if state.command
    ]
    notes += [
        f"state {name} is unchanged even without faults, so it cannot reveal a lost message"
        for name, state in states_of(config).items()
        if not state.check and state.expect is None and not _has_changed(config, run, name)
        if name != onward_state(config) and not _holds_only_locks(config, run, name)
        if config.stores.get(name) is not BESIDE_THE_QUEUE
    ]
    for name, reading in run.seen.state.items():
        if patterns := sorted({as_pattern(key) for key in (row[NAME] for row in reading.fading)}):
            notes.append(
                f"what expires within two hours in {name} is not compared: "
                f"{', '.join(patterns[:_MOST_NAMED])}. "
                f"To compare it, name it in exact = [...] under [state.{name}]"
            )
    notes += [
        f"{where}: what a worker also does there when it is sent no messages is not compared"
        for where in idle.described()
    ]
    notes += [
        f"background work, where no fault is injected: {shown}"
        for shown in run.background.described()
    ]
    return notes


def _unusable(config: Config, run: CleanRun) -> str | None:
    events = run.seen.events
    if why := unfinished(config, events):
        return f"even without faults, {why}. {clues(events)}".rstrip()
    if why := unread(events):
        return why
    ledger = Ledger.of(events)
    if parked := parked_messages(config, ledger):
        return f"even without faults, {parked[0].label} was dead-lettered. {clues(events)}".rstrip()
    if why := never_fed(config, events):
        return f"{why}\n{clues(events)}".rstrip()
    called = {event.source for event in events if event.kind is Kind.CALL} | run.touched
    missed = [(f"services.{name}", name) for name in providers_of(config) if name not in called]
    if why := never_called(config, [name for _, name in missed]):
        return f"{why}\n{clues(events)}".rstrip()
    tapped = [name for name in config.stores if name not in run.untapped]
    if why := never_found(config, [name for name in tapped if name not in run.touched]):
        return f"{why}\n{clues(events)}".rstrip()
    placed = dict(addresses_of(config))
    # A store with an address is in a sandbox, from which no real one is reached unseen.
    missed += [(f"the {name}", name) for name in tapped if name not in {*run.touched, *placed}]
    unpassed = [never_passed(config, f"{name}_url") for _, name in missed if name not in placed]
    if all(store == files_state(config) for store, _ in run.written):
        unpassed += [
            never_passed(config, f"{name}_path", f"{name}_url")
            for name in run.untapped
            if name != files_state(config)
        ]
    if why := next(filter(None, unpassed), None):
        return (
            f"the consumer was not told an address: {why} It may be "
            "talking to the real one, so no fault was run. Pass it through consumer.env"
        )
    if not any(_has_changed(config, run, name) for name in states_of(config)):
        tables = ", ".join(sorted(run.tables))
        hint = f" It did write to {tables}, which no state shows." if tables else ""
        if missed:
            hint += f" It never called {missed[0][0]}, so check that it reads that address too."
        rejected = any(entry.status is Status.REJECTED for entry in ledger.entries.values())
        return (
            f"the consumer {'rejects' if rejected else 'acks'} and does nothing: it threw every "
            f"message away, and left every state as set-up left it.{hint} Check that it knows "
            "these messages; a framework may want its own envelope, which [producer] command gives"
        )
    for shown, name in missed:
        return (
            f"the consumer never connected to {shown}. "
            f"It may be talking to the real one, so no fault was run. Pass it {{{name}_url}} "
            f"through consumer.env, or take {shown} out of the config"
        )
    if place := _only_passes_on_to(config, run):
        return (
            f"the consumer sends every message on to {place} as it came, and writes to no store. "
            f"If that is where it puts what it cannot handle, check that it knows these messages. "
            f"If that is its job, add a message that it treats otherwise. {clues(events)}".rstrip()
        )
    return None


def _only_passes_on_to(config: Config, run: CleanRun) -> str | None:
    """Where it has a store to write, that may be a dead-letter topic, and no job was ever done."""
    onward, files = onward_state(config), files_state(config)
    stores = {n for n, s in config.stores.items() if s is not BESIDE_THE_QUEUE and n != files}
    used = {event.source for event in run.seen.events if event.lasts} | {s for s, _ in run.written}
    changed = [name for name in states_of(config) if _has_changed(config, run, name)]
    if changed != [onward] or not stores or stores & used:
        return None
    sent = [split(row, whole=True) for row in run.seen.state[onward].rows]
    given = (text_of({"body": payload(message.body)}) for message in messages_of(config))
    are_copies = {text_of({"body": row.get("body")}) for _, row in sent} == {*given}
    return sent[0][0] if are_copies and len({place for place, _ in sent}) == 1 else None


def _holds_only_locks(config: Config, run: CleanRun, name: str) -> bool:
    """Workers write to this store, and nothing of that is meant to last."""
    used = any(event.lasts and event.source == name for event in run.seen.events)
    return used and name in config.stores and all(store != name for store, _ in run.written)


def _has_changed(config: Config, run: CleanRun, name: str) -> bool:
    state, reading = states_of(config)[name], run.seen.state[name]
    if state.check and reading.tables & run.tables:
        return True
    before, after = (
        [without(row, state.ignore) for row in rows]
        for rows in touched(run.initial[name].rows, reading.rows)
    )
    return bool(differences(before, after))


def _unexpected(name: str, expect: Sequence[Row], reading: Reading) -> list[Finding]:
    """It need not list the keys that expire."""
    columns = {column for row in expect for column in row}

    def project(row: Row) -> Row:
        # TOML has no null, so a column that is left out stands for one. SQLite has no booleans.
        values = ((c, row.get(c)) for c in columns or row)
        return {c: int(v) if isinstance(v, bool) else v for c, v in values if v is not None}

    findings, wanted = [], [project(plain_row(row)) for row in expect]
    rows = [
        r for r in reading.rows if str(r.get(NAME)) not in reading.evictable or project(r) in wanted
    ]
    for difference in differences(wanted, map(project, rows)):
        row = text_of(difference.row)
        if difference.instead_of is not None:
            text = f"expected {text_of(difference.instead_of)}, found {row}"
        else:
            text = f"expected {difference.expected} of {row}, found {difference.actual}"
        kind = FindingKind.LOST if difference.actual < difference.expected else FindingKind.WRONG
        if 0 < difference.expected < difference.actual:
            kind = FindingKind.DUPLICATED
        summary = f"even without faults, {name} is not what `expect` says"
        findings.append(
            Finding(
                kind=kind,
                state=name,
                summary=summary,
                message=f"{name}: {text}",
                difference=difference,
            )
        )
    return findings
