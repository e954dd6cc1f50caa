"""Fixtures for every folder of tests. Whatever they start is killed when the test ends."""

import functools
import os
import signal

import pytest

from harness import Server, binary, redis_binary
from harness.agent import Agent
from harness.probes import obstacle_to_probes
from harness.sanitizers import SanitizerReports

CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE}


def fail_if_skipped_in_ci(report):
    needs_public_data = "public_data" in getattr(report, "keywords", ())
    if report.skipped and os.environ.get("COWBELL_CI") and not needs_public_data:
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """A group runs on one worker, so it starts early, lest the others end up waiting for it."""
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("probes") and (obstacle := obstacle_to_probes()):
        pytest.skip(f"the probes cannot be loaded here: {obstacle}")


@pytest.fixture(scope="session")
def sanitizer_reports(tmp_path_factory):
    return SanitizerReports(tmp_path_factory.mktemp("sanitizers"))


@pytest.fixture(autouse=True)
def fail_on_a_sanitizers_report(sanitizer_reports):
    yield
    if report := sanitizer_reports.take():
        pytest.fail(report, pytrace=False)


@pytest.fixture
def start_server():
    """start_server(program, **directives) returns a running Server; start=False, one to start."""
    servers = []

    def start_one(program, start=True, **options):
        servers.append(Server(program, **options))
        return servers[-1].start() if start else servers[-1]

    yield start_one
    crashed = []
    for server in servers:
        if server.started:
            print(f"--- {server.program.name} on port {server.port}\n{server.log()[-4000:]}")
            if server.process.poll() in CRASHES:
                crashed.append(server.program.name)
        server.close()
    assert not crashed


@pytest.fixture
def start_cowbell(start_server):
    return functools.partial(start_server, binary())


@pytest.fixture
def start_redis(start_server):
    return functools.partial(start_server, redis_binary())


@pytest.fixture
def cowbell(start_cowbell):
    return start_cowbell()


@pytest.fixture
def reference(start_redis):
    """Redis 7.0."""
    return start_redis()


@pytest.fixture(params=["cowbell", "redis"])
def start_either(request):
    """Runs the test against both, which shows that what it expects is what Redis does."""
    return request.getfixturevalue(f"start_{request.param}")


@pytest.fixture
def either(start_either):
    return start_either()


@pytest.fixture
def start_agent():
    """start_agent(*targets, **options) returns a running Agent. A target is a Server or a URL."""
    agents = []

    def start_one(*targets, **options):
        agents.append(Agent(*(getattr(target, "url", target) for target in targets), **options))
        return agents[-1].start()

    yield start_one
    statuses = {agent.process.poll() for agent in agents}
    for agent in agents:
        print(f"--- cowbell-agent on {agent.address}\n{agent.log()[-4000:]}")
        agent.close()
    assert not statuses & CRASHES
