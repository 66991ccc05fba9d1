"""Runs trials that passed on used workers again on fresh ones (aim: the same verdict).

No other verdict can differ, as any other trial is run again anyway. It rides on another run:

    FRESH_TOO=verdicts.tsv pytest -p benchmarks.fresh_too --everything tests/test_field.py
    FRESH_TOO=verdicts.tsv python -m benchmarks.fresh_too matrix

The file gets a line for each, with the fresh verdict first. ONE_IN=5 takes a fifth of them.
"""

import os
import runpy
import zlib
from dataclasses import replace
from pathlib import Path

from ackcheck.harness.engine.runner import Runner
from ackcheck.harness.model.steps import Marker

_FILE, _ONE_IN = Path(os.environ["FRESH_TOO"]).resolve(), int(os.environ.get("ONE_IN", "1"))
_trial = Runner.trial


async def _twice(runner, fault, case):
    outcome, config = await _trial(runner, fault, case), runner._launcher.config
    name = f"{' '.join(config.consumer.command)}\t{config.broker.kind}/{fault.name}/{case.name}"
    is_used = any(event.marker is Marker.USED_AGAIN for event in outcome.seen.events)
    if is_used and zlib.crc32(name.encode()) % _ONE_IN == 0:
        fresh = await _trial(runner, fault, replace(case, unused_queue=True))
        with _FILE.open("a") as file:
            print(
                fresh.judgement.verdict,
                name,
                os.environ.get("PYTEST_CURRENT_TEST", ""),
                sep="\t",
                file=file,
            )
    return outcome


Runner.trial = _twice

if __name__ == "__main__":
    runpy.run_module("ackcheck", run_name="__main__")
