"""ackcheck installs beside a team's own packages, and works on the lowest that it allows."""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest
from uv import find_uv_bin

from ackcheck.adapters.servers.pip_settings import index_for_uv
from tests.support import ROOT

pytestmark = pytest.mark.servers

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BOUNDS = PROJECT["dependencies"] + [
    bound
    for extra, bounds in PROJECT["optional-dependencies"].items()
    if extra not in ("all", "dev")
    for bound in bounds
]
TEST_TOOLS = ["avro>=1.11.1", "hypothesis>=6.130", "pytest-xdist>=3.0.2"]
SAMPLES = [
    "adapters/test_contract.py -k kill-before-ack",
    "adapters/test_store_contract.py",
    "adapters/kafka/test_records.py",
    "adapters/mysql/test_store.py",
    "adapters/postgres/test_store.py",
    "adapters/provider/test_hosts.py",
    "adapters/provider/test_openapi.py",
    "adapters/proxy",
    "adapters/pubsub/test_tap.py",
    "adapters/rabbitmq/test_broker.py",
    "adapters/rabbitmq/test_wire.py",
    "adapters/schema_registry/test_formats.py",
    "adapters/servers/test_containers.py",
    "adapters/servers/test_downloads.py",
    "adapters/smtp",
    # That test's worker cannot read a negative long or a float with pika before 1.4.
    "harness/config -k not(amqp_headers)",
    "harness/reports/test_result_file.py",
    "harness/system",
]
"""The tests that lean on a dependency. The first catches a defect on each broker."""


def call(*command, env=None, **options):
    env = os.environ | index_for_uv() | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "theirs", ["aio-pika==9.0.7", "aio-pika==9.5.5", "pika==1.3.2", "aioboto3==12.0.0"]
)
def test_every_extra_resolves_beside(theirs):
    command = [find_uv_bin(), "pip", "compile", "--python", sys.executable, "-"]
    assert theirs in call(*command, input="\n".join([*BOUNDS, theirs])).split()


@contextmanager
def at_the_floors(venv, *more):
    """The programs of an environment in which every package that we name is at its floor."""
    uv = find_uv_bin()
    call(uv, "venv", "--no-project", "--python", sys.executable, venv)
    install = [uv, "pip", "install", "--python", venv, "--compile-bytecode"]
    # Left to itself, the resolver may raise a floor to suit a package that it happened on first.
    assert all(">=" in bound for bound in BOUNDS)
    floors = [bound.replace(">=", "==") for bound in BOUNDS]
    call(*install, "--resolution=lowest-direct", *floors, *TEST_TOOLS, *more)
    call(*install, "--no-deps", "--editable", ROOT)
    yield venv / "bin"
    shutil.rmtree(venv)


@pytest.fixture(scope="module")
def lowest(tmp_path_factory):
    with at_the_floors(tmp_path_factory.mktemp("lowest"), "pytest>=8.3") as programs:
        yield programs


def passes(programs, *arguments):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
    call(programs / "python", "-m", "pytest", *options, *arguments, cwd=ROOT / "tests")


def on_lowest(test):
    return pytest.mark.exhaustive(pytest.mark.xdist_group("lowest")(test))


@on_lowest
def test_the_lowest_install_their_own_servers_and_run_the_demo(lowest, tmp_path):
    env = {"ACKCHECK_CACHE": str(tmp_path / "cache")}
    said = call(lowest / "ackcheck", "demo", "--provision=native", cwd=tmp_path, env=env)
    assert "As expected" in said.splitlines()[-1]
    assert "duplicate" in (tmp_path / "ackcheck-out" / "report.html").read_text()
    shutil.rmtree(tmp_path / "cache")


@on_lowest
@pytest.mark.parametrize("sample", SAMPLES)
def test_the_lowest_pass_the_tests_of(lowest, sample):
    passes(lowest, *sample.split())


@pytest.mark.exhaustive
def test_the_plugin_works_under_pytest_7(tmp_path):
    with at_the_floors(tmp_path / "venv", "pytest==7.0.0") as programs:
        # Its importlib mode cannot import the tests' helpers.
        passes(programs, "--import-mode=append", "test_pytest_plugin.py")
