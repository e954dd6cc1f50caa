"""What helps a person to type `cowbell`: completion, suggestions and the man page."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import ROOT, binary, wait_until

COMPLETION = ROOT / "packaging/completion"
SHELLS = {
    "bash": (["bash", "--norc"], f"PS1=PROMPT; source {COMPLETION}/cowbell.bash"),
    "zsh": (["zsh", "--no-rcs"],
            f"PS1=PROMPT; bindkey -e; fpath+=({COMPLETION}); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config", "--private"],
             f"function fish_prompt; echo PROMPT; end; source {COMPLETION}/cowbell.fish"),
}


def tool(*words):
    return subprocess.run([binary("cowbell"), *words], capture_output=True, text=True)


def usages(*path):
    """Each subcommand's words, with the options and the subcommands that its --help lists."""
    text, _, rest = tool(*path, "--help").stdout.partition("Subcommands:")
    inner = re.findall(r"^  (\w+)", rest, re.M)
    yield path, set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.M)), inner
    for name in inner:
        yield from usages(*path, name)


def completions(*words):
    return [line.split("\t")[0] for line in tool("__complete", *words).stdout.splitlines()]


def test_completion_offers_what_help_lists():
    (_, common, _), *rest = everything = list(usages())
    assert ("tune", "apply") in [path for path, _, _ in rest] and "--agent" in common
    for path, options, inner in everything:
        assert completions(*path, "") == inner
        assert sorted(completions(*path, "-")) == sorted(options | common)


def test_an_options_value_is_not_taken_for_a_subcommand():
    assert completions("--agent", "") == []
    assert completions("--agent", "tune", "re") == completions("--agent", "=", "top", "re")
    assert completions("--agent", "tune", "re") == completions("--json", "re") == ["report"]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(shell, tmp_path):
    command, setup = SHELLS[shell]
    (tmp_path / "backup.rdb").touch()
    ours, theirs = pty.openpty()
    environment = {"PATH": f"{binary().parent}:{os.environ['PATH']}", "HOME": str(tmp_path),
                   "TERM": "xterm"}
    process = subprocess.Popen(["setsid", "--ctty", *command], stdin=theirs, stdout=theirs,
                               stderr=theirs, cwd=tmp_path, env=environment)
    screen = b""

    def type_in(keys, number):
        """Ctrl-A turns the completed line into the arguments of an echo."""
        def echoed():
            nonlocal screen
            while select.select([ours], [], [], 0)[0]:
                screen += os.read(ours, 65536)
            return re.search(rb"<%d> ([^\r\n]*)\r\n.*PROMPT" % number, screen, re.S)

        os.write(ours, f"{keys}\n".encode())
        return wait_until(echoed, keys)[1].decode()

    try:
        type_in(f"{setup}; echo '<'0'>' ready", 0)
        for number, (typed, expected) in enumerate([
            ("rep\t--fl\t", "report --flame-graph"),
            ("--agent 127.0.0.1:1 tune ap\t--pe\t", "--agent 127.0.0.1:1 tune apply --persist"),
            ("check ba\t", "check backup.rdb"),
            ("doctor --password-file ba\t", "doctor --password-file backup.rdb"),
        ], 1):
            line = type_in(f"cowbell {typed}\x01echo '<'{number}'>' ", number)
            assert line == "cowbell " + expected
    finally:
        print(screen.decode(errors="replace"))
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("typed, meant", [
    ("reprot --stall last", "report"), ("Doctor", "doctor"), ("doc", "doctor"), ("tpo", "top"),
    ("--json profiler", "profile"), ("tune aply hz", "apply"), ("help", "--help"),
    ("report --stal last", "--stall"), ("report --sinse=1h", "--since"), ("top -json", "--json"),
    ("frobnicate", None), ("x", None), ("top --password=hunter2", None), ("z" * 100_000, None),
], ids=lambda value: str(value)[:30])
def test_a_mistyped_word_suggests_the_right_one(typed, meant):
    done = tool(*typed.split())
    hint = f"did you mean {meant}?" if meant else "--help lists them"
    assert (done.returncode, done.stderr) == (3, f"cowbell: an argument was not expected; {hint}\n")


def test_the_man_page_gives_each_subcommand_exactly_its_options():
    page = (ROOT / "packaging/man/cowbell.1").read_text().replace("\\-", "-")
    sections = re.findall(r'^\.S[HS] "?([^"\n]+)"?\n(.*?)(?=^\.S[HS]|\Z)', page, re.M | re.S)
    documented = {title: set(re.findall(r"^\.TP\n\.BI? (--[a-z-]+)", text, re.M))
                  for title, text in sections if title == "OPTIONS" or title.islower()}
    assert documented == {" ".join(path) or "OPTIONS": options - ({"--help"} if path else set())
                          for path, options, _ in usages()}
