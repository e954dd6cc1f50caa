import contextlib
import functools
import subprocess

import pytest

from harness import free_port, wait_until
from harness.agent import Metrics, fetch
from harness.sandbox import Sandbox


@pytest.fixture
def sandbox():
    with contextlib.closing(Sandbox()) as made:
        yield made


@pytest.fixture
def discover(sandbox, start_agent, tmp_path):
    """discover(toml, **options) starts an agent that discovers, inside the sandbox."""
    def start(text="", **options):
        (tmp_path / "agent.toml").write_text("discover = true\n" + text)
        return sandbox.start(start_agent, config=tmp_path / "agent.toml", **options)

    return start


@pytest.fixture
def start_inside(sandbox, start_redis):
    return functools.partial(sandbox.start, start_redis)


@pytest.fixture
def exporter():
    """exporter(url) is Debian's redis_exporter's scrape of that server."""
    address = f"127.0.0.1:{free_port()}"
    with subprocess.Popen(["prometheus-redis-exporter", "-redis.addr", "", "-web.listen-address",
                           address], stderr=subprocess.DEVNULL) as process:
        def serves():
            with contextlib.suppress(OSError):
                return fetch(f"http://{address}/health")

        try:
            wait_until(serves)
            yield lambda url: Metrics(fetch(f"http://{address}/scrape?target={url}"))
        finally:
            process.kill()
