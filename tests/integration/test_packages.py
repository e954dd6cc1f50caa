"""What the Debian packages hold. tests/systemd installs them on a running system."""

import contextlib
import gzip
import re
import shutil
import subprocess

import pytest

from harness import ROOT, Server, wait_until
from harness.agent import Metrics, fetch
from harness.packages import make_packages
from harness.places import free_port
from harness.sandbox import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packages")]

UNITS = ["cowbell-server.service", "cowbell-server@.service", "cowbell-agent.service"]
# Runs a program with an empty folder mounted over the checkout.
WITHOUT_CHECKOUT = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"',
                    str(ROOT)]


def output_of(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return make_packages(tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="module")
def root(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    for package in packages.values():
        output_of("dpkg-deb", "--extract", package, folder)
    return folder


def test_only_the_profiler_needs_bcc(packages):
    needs_bcc = {name: "bpfcc" in output_of("dpkg-deb", "--field", path, "Depends")
                 for name, path in packages.items()}
    assert needs_bcc == {"cowbell-server": False, "cowbell-agent": False, "cowbell-profiler": True}


def test_no_file_is_in_two_packages_or_in_debians_redis(packages):
    listings = [output_of("dpkg-deb", "--contents", path) for path in packages.values()]
    files = [name for listing in listings for name in re.findall(r"^-.* \.(/.*)$", listing, re.M)]
    assert "/usr/bin/cowbell" in files and len(files) == len(set(files))
    assert not set(files) & set(output_of("dpkg", "-L", "redis-server", "redis-tools").split())


def test_installed_paths_are_filled_in_and_exist(root):
    named = set()
    for folder in ("lib/systemd/system", "lib/tmpfiles.d", "share/cowbell"):
        for path in (root / "usr" / folder).rglob("*.*"):
            assert not re.search(r"@\w+dir@", path.read_text()), path
            named.update(re.findall(r"/(usr/[\w./-]*\w)", path.read_text()))
    assert "usr/share/doc/cowbell-agent/alerts.md" in named
    assert [name for name in named if not (root / name).exists()] == []


@pytest.mark.parametrize("unit", UNITS)
def test_exposure_is_at_most_3(root, unit):
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=30",
              root / "usr/lib/systemd/system" / unit)


@pytest.mark.parametrize("program", ["cowbell-server", "cowbell-agent", "cowbell"])
def test_man_page_has_every_option_and_subcommand(root, program):
    page = gzip.decompress((root / f"usr/share/man/man1/{program}.1.gz").read_bytes())
    subprocess.run(["mandoc", "-Tlint", "-Wwarning"], input=page, check=True)
    usage = output_of(root / "usr/bin" / program, "--help").partition("For example")[0]
    words = re.findall(r"(?<=--)[a-z-]+", usage)
    words += re.findall(r"^  (\w+)", usage.partition("Subcommands:")[2], re.M)
    assert words
    assert [word for word in words if word not in page.decode().replace("\\-", "-")] == []


def test_each_shell_finds_the_completion(root):
    for name in ("bash-completion/completions/cowbell", "zsh/vendor-completions/_cowbell",
                 "fish/vendor_completions.d/cowbell.fish"):
        assert "__complete" in (root / "usr/share" / name).read_text()


@pytest.mark.slow
def test_lintian_finds_no_fault(packages):
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error,warning", *packages.values()],
                   check=True)


def test_debug_symbols_are_in_packages_of_their_own(packages, root):
    for name in ("cowbell-server", "cowbell-agent"):
        sections = output_of("readelf", "--sections", "--notes", root / "usr/bin" / name)
        assert ".debug_" not in sections and ".symtab" not in sections
        build_id = re.search(r"Build ID: (..)(\w+)", sections)
        symbols, = packages[name].parent.glob(f"{name}-dbgsym_*.ddeb")
        assert f"{build_id[1]}/{build_id[2]}.debug" in output_of("dpkg-deb", "--contents", symbols)


def test_an_operators_modes_outlast_a_boot(root, tmp_path):
    shutil.copytree(root / "usr", tmp_path / "usr", ignore=shutil.ignore_patterns("bin", "doc"))
    (tmp_path / "etc").mkdir()
    output_of("systemd-sysusers", f"--root={tmp_path}")
    boot = ["systemd-tmpfiles", f"--root={tmp_path}", "--create"]
    output_of(*boot)
    paths = [tmp_path / "etc/cowbell/agent.toml", tmp_path / "etc/cowbell/server"]
    assert paths[1].stat().st_mode & 0o7777 == 0o2750
    paths[0].touch()
    for path in paths:
        path.chmod(0o700)
    output_of(*boot)
    assert [path.stat().st_mode & 0o7777 for path in paths] == [0o700, 0o700]


def test_programs_and_default_configuration_work_without_the_checkout(root):
    programs, defaults = root / "usr/bin", root / "usr/share/cowbell/defaults"
    address = f"127.0.0.1:{free_port()}"
    with contextlib.ExitStack() as stack:
        # The packaged agent discovers, so it must see no process but this server.
        sandbox = stack.enter_context(contextlib.closing(Sandbox()))
        server = stack.enter_context(contextlib.closing(sandbox.start(
            Server, programs / "cowbell-server", config=defaults / "server.conf",
            prefix=WITHOUT_CHECKOUT)))
        sandbox.again(server.start)
        agent = sandbox.popen([*WITHOUT_CHECKOUT, programs / "cowbell-agent", "--config",
                               defaults / "agent.toml", "--listen", address])

        def metric(name, **labels):
            try:
                return Metrics(fetch(f"http://{address}/metrics"))(name, **labels)
            except OSError:
                return None

        try:
            wait_until(lambda: metric("redis_up"))
            server("SET", "key", "value")
            server("BGSAVE")
            wait_until(lambda: metric("cowbell_saves_total", kind="rdb", outcome="ok"), "the save")
            assert metric("cowbell_fork_duration_seconds_count") == 1
            for script in re.findall(r'<script[^>]* src="(.*?)"', fetch(f"http://{address}/")):
                assert fetch(f"http://{address}/{script.lstrip('/')}")
            tool = [*WITHOUT_CHECKOUT, programs / "cowbell"]
            assert server.url in output_of(*tool, "report", "--agent", address)
            output_of(*tool, "check", server.dir / "dump.rdb")
        finally:
            agent.kill()
            agent.wait()
