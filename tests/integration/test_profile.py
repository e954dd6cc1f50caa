"""`cowbell profile`, with real probes."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from harness import binary, wait_until
from harness.machine import Host
from probes.rig import Subject

pytestmark = pytest.mark.probes


@pytest.fixture
def host():
    machine = Host()
    yield machine
    machine.close()


def start_profile(host, options):
    profiler = host.spawn(f"cowbell profile {options}")
    assert (line := profiler.read_line()).startswith("Sampling"), line
    return profiler


def faults_under(output, name=""):
    lines = [line.rsplit(" ", 1) for line in output.with_suffix(".folded").read_text().splitlines()]
    return sum(int(count) for stack, count in lines if name in stack)


def boxes_of(output):
    """Each box's name, faults and width."""
    image = ElementTree.parse(output.with_suffix(".svg"))
    for title, box, _ in image.findall("{*}g"):
        name, _, figures = title.text.rpartition(": ")
        yield name, int(figures.split()[0]), float(box.get("width"))


def test_faults_are_put_down_to_the_code_that_took_them(host, tmp_path):
    output = tmp_path / "cow"
    subject = Subject(host)
    subject("map", 20000)
    subject("write", 20000)
    profiler = start_profile(host, f"--pid {subject.process.pid} --output {output} --json")
    other = Subject(host)
    for command in ("map 500", "write 500", "fork", "write 500", "kill_child"):
        other(command)
    subject("fork")
    subject("write_by_kernel", 300)
    subject("write", 20000)
    subject("kill_child")
    summary = json.loads(profiler.read_to_end())

    assert summary["cow_faults"] == pytest.approx(20000, abs=40)
    assert summary["copied_bytes"] == summary["cow_faults"] * 4096
    # The first faults are all sampled, and these are taken inside the C library's read().
    assert faults_under(output, "read") == pytest.approx(300, abs=5)
    in_loop = faults_under(output, ";write_pages") - faults_under(output, "write_pages_by_kernel")
    assert in_loop + summary["lost_faults"] == pytest.approx(19700, rel=0.15)
    assert faults_under(output, ";main;") > 0.99 * faults_under(output)

    boxes = list(boxes_of(output))
    assert boxes[0] == ("all", faults_under(output), 1180)
    assert [faults for name, faults, _ in boxes if name == "write_pages"] == [in_loop]
    for _, faults, width in boxes:
        assert width == pytest.approx(1180 * faults / boxes[0][1], abs=0.01)


def test_the_agents_server_is_profiled_through_a_save(host, start_either, start_agent, tmp_path):
    output = tmp_path / "cow"
    server = start_either(rdb_key_save_delay=1_000_000_000)
    agent = start_agent(server)
    with server.client() as client:
        client.pipeline(("SET", key, "x" * 4000) for key in range(200))
        wait_until(lambda: "pid" in agent.api("targets")[0], "the agent to find the process")
        profiler = start_profile(host, f"--agent {agent.address} --output {output}")
        client("BGSAVE")
        client.pipeline(("SETRANGE", key, 0, "y") for key in range(200))
    host.run(f"kill -KILL $(pgrep -P {server.process.pid})")
    text = profiler.read_to_end()
    print(text)
    assert f"Process {server.process.pid} copied" in text and f"{output}.svg" in text
    # Neither has frame pointers, and Debian's Redis has only its dynamic symbols.
    assert faults_under(output, ";main;") > faults_under(output) / 2
    if server.program.name == "redis-server":
        assert faults_under(output, ";call;setrangeCommand") > 150
    else:
        assert faults_under(output, "cowbell::") > 0
    assert next(boxes_of(output))[1] == faults_under(output)


@pytest.mark.parametrize("ending", ["time", "interrupt", "death"])
def test_it_ends_with_a_result_though_nothing_was_copied(host, tmp_path, ending):
    subject = Subject(host)
    profiler = start_profile(host, f"--pid {subject.process.pid} --output {tmp_path}/cow "
                                   f"--seconds {0.05 if ending == 'time' else 1000}")
    if ending == "death":
        subject.process.kill()
    text = profiler.kill("INT") if ending == "interrupt" else profiler.read_to_end()
    assert " in 0 faults" in text
    assert list(boxes_of(tmp_path / "cow")) == []


@pytest.mark.parametrize("command, complaint", [
    ("cowbell profile --pid 4194305", "process 4194305"),
    ("cowbell profile --pid -4", "--pid"),
    ("cowbell profile --pid $$ --seconds nan", "--seconds"),
    ("cowbell profile --pid $$ --output absent/cow", "cannot write in"),
    ("setpriv --bounding-set -all sh -c 'cowbell profile --pid $$'", "lacks CAP_BPF"),
    ("cowbell-profile", "`cowbell profile`"),
])
def test_what_stops_it_is_said_in_one_line(host, tmp_path, command, complaint):
    line, status = host.run(f"cd {tmp_path}; {command} || echo $?").splitlines()
    assert complaint in line and status == "3"
    assert list(tmp_path.iterdir()) == []


def test_the_other_programs_do_without_llvm(tmp_path):
    for name in ("cowbell", "cowbell-agent", "cowbell-server", "cowbell-profile"):
        libraries = subprocess.check_output(["ldd", binary(name)], text=True)
        assert ("LLVM" in libraries) == (name == "cowbell-profile")
    alone = subprocess.run([shutil.copy(binary("cowbell"), tmp_path), "profile", "--pid", "1"],
                           capture_output=True, text=True)
    assert alone.stderr == f"cowbell: {tmp_path}/cowbell-profile is not installed\n"
