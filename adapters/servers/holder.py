"""The program that holds one container, through testcontainers, while its input is open.

The kernel closes that pipe even after `kill -9` of the run, and the container is then removed.
So there is no need for testcontainers' own reaper, which listens on every interface.

Its first line of input is the service, and each later one asks for a restart. It answers with
JSON lines: `["pulling", image]`, `["starting", image]`, `["ready", ""]`, `["ended", how]` or
`["error", why]`.
"""

import json
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ackcheck.adapters.servers.compose import Service
from ackcheck.harness.system.errors import SetupError
from ackcheck.harness.system.processes import last_lines

_DEFAULT_ENGINE = "unix:///var/run/docker.sock"
_WATCH_INTERVAL = 0.2
_NO_ENGINE = "Start Docker or Podman, or set DOCKER_HOST to where it listens."


def is_local(address: str) -> bool:
    parts = urlsplit(address)
    on_loopback = parts.hostname in ("127.0.0.1", "::1", "localhost")
    return parts.scheme == "unix" or (parts.scheme != "ssh" and on_loopback)


def is_on_docker_hub(image: str) -> bool:
    first, slash, _ = image.partition("/")
    return not (slash and ("." in first or ":" in first or first == "localhost"))


def find_engine() -> Any:
    """testcontainers' client of the engine that the user's settings name. Raises `SetupError`."""
    try:
        from testcontainers.core.docker_client import DockerClient, get_docker_host
    except ModuleNotFoundError as error:
        raise SetupError(
            f"Containers need the Python package {error.name}, which is not installed. "
            "Install ackcheck with its extra: pip install '.[containers]' in its folder."
        ) from None
    address = get_docker_host() or _DEFAULT_ENGINE
    if not is_local(address):
        raise SetupError(
            f"The container engine at {address} is on another machine, and ackcheck opens ports "
            "on loopback only. Use a local one, or name a running server with [broker] url."
        )
    if address.startswith("unix://") and not os.path.exists(address.removeprefix("unix://")):
        raise SetupError(f"No container engine was found at {address}. {_NO_ENGINE}")
    try:
        return DockerClient()
    except Exception as error:
        raise SetupError(
            f"No container engine answers at {address} ({error}). {_NO_ENGINE}"
        ) from None


class _Holder:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._restart, self._released = threading.Event(), threading.Event()
        self._holding = threading.Lock()

    def listen(self) -> None:
        for _ in sys.stdin:
            self._restart.set()
        self._released.set()
        # With no container yet there is nothing to remove, and no pull is worth waiting for.
        with self._holding:
            os._exit(0)

    def hold(self) -> None:
        engine, service = find_engine(), self._service
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import DockerContainer

        testcontainers_config.ryuk_disabled = True
        container: Any = DockerContainer(service.image, healthcheck={"test": ["NONE"]})
        for name, value in service.env.items():
            container.with_env(name, value)
        if not is_on_docker_hub(service.image):
            container.image = service.image  # testcontainers puts its hub prefix before any name
        if service.command:
            container.with_command(list(service.command))
        # `with_bind_ports` takes no address, and would publish on every interface.
        container.ports = {inside: tuple(address) for inside, address in service.ports.items()}
        _pull(engine.client.images, container.image)
        _say("starting", container.image)
        with self._holding, container:
            self._watch(container.get_wrapped_container())

    def _watch(self, container: Any) -> None:
        ready = False
        while not self._released.is_set():
            if self._restart.is_set():
                self._restart.clear()
                container.kill()
                container.wait()
                container.start()
                ready = False
            container.reload()
            if container.status != "running":
                status = container.attrs["State"]["ExitCode"]
                output = container.logs(tail=50).decode(errors="replace")
                _say("ended", f"exited with status {status}. {last_lines(output)}")
                return
            if not ready and self._is_healthy(container):
                ready = True
                _say("ready")
            time.sleep(_WATCH_INTERVAL)

    def _is_healthy(self, container: Any) -> bool:
        """An open port says nothing: the engine accepts connections before the server does."""
        with suppress(OSError):  # The engine's refusal, if the container has just died.
            return bool(container.exec_run(list(self._service.health)).exit_code == 0)
        return False


def _pull(images: Any, image: str) -> None:
    with suppress(OSError):
        images.get(image)
        return
    _say("pulling", image)
    try:
        images.pull(image)
    except OSError as error:
        raise SetupError(
            f"Failed while pulling {image}: {_reason(error)}. Check the network and run it again. "
            "A mirror goes in the engine's own settings."
        ) from None


def _reason(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error).rstrip(". \n")


def _say(verb: str, text: str = "") -> None:
    with suppress(OSError):
        print(json.dumps([verb, text]), flush=True)


def main() -> None:
    logging.disable()
    service = Service(**json.loads(sys.stdin.readline()))
    holder = _Holder(service)
    threading.Thread(target=holder.listen, daemon=True).start()
    try:
        holder.hold()
    except SetupError as error:
        _say("error", str(error))
    except Exception as error:
        _say("error", f"The engine could not run {service.image}: {_reason(error)}.")
    # An interpreter cannot shut down while a thread is reading its input.
    os._exit(0)


if __name__ == "__main__":
    main()
