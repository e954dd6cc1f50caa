"""How the shipped programs are built, and what a crash leaves in the log."""

import re
import signal
import subprocess

import pytest

from harness import Server, binary, build_folder, wait_until


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["cowbell-server", "cowbell-agent", "cowbell", "cowbell-profile"])
def test_release_programs_are_hardened(name):
    cache = build_folder() / "CMakeCache.txt"
    if cache.exists() and "CMAKE_BUILD_TYPE:STRING=Release" not in cache.read_text():
        pytest.skip("only release builds are hardened")
    elf = output_of("readelf", "-W", "--segments", "--sections", "--dynamic", "--dyn-syms",
                    "--notes", binary(name))
    assert re.search(r"FLAGS_1.* NOW.* PIE", elf) and "GNU_RELRO" in elf
    assert re.search(r"GNU_STACK.* RW ", elf)
    assert "__stack_chk_fail" in elf
    assert ".debug_line" in elf and "Build ID" in elf
    # Only a program that copies into a buffer of known size calls a checked function.
    assert re.search(r"__\w+_chk@", elf) or name != "cowbell-server"


def crash(server, number):
    """Sends the signal while a script runs."""
    server.client().send("EVAL", "while true do end", 1, "secret-key", "secret-value")
    wait_until(lambda: str(server.shared.reply("PING")).startswith("BUSY"))
    server.process.send_signal(number)
    assert server.wait_for_exit() == -number


def crashable(**directives):
    return Server(binary(), prefix=["prlimit", "--core=0"], busy_reply_threshold=1, **directives)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_logs_the_command_and_the_stack(number, tmp_path):
    with crashable(logfile=tmp_path / "log") as server:
        crash(server, number)
    log = (tmp_path / "log").read_text()
    assert f"crashed: {number.name}" in log and "Running command: eval\n" in log
    assert "secret" not in log and "while true" not in log
    assert "Dispatcher" in log
    # A function that is not exported shows as an offset, which the line tables resolve.
    offsets = re.findall(r"cowbell-server\(\+(0x\w+)\)", log)
    assert "script_commands.cc" in output_of("addr2line", "-i", "-e", binary(), *offsets)


def test_the_report_can_be_turned_off():
    with crashable(crash_log_enabled="no") as server:
        crash(server, signal.SIGSEGV)
        assert "Stack trace" not in server.log()
