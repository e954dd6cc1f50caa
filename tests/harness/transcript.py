"""Replays the ```console blocks of a page, and holds each command to the output shown under it."""

import grp
import os
import pwd
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from harness.agent import Agent
from harness.places import binary, free_port
from harness.sandbox import Sandbox
from harness.waiting import wait_until

# What only reads may be asked again, as a reader would, until the agent or a replica has caught up.
_ONLY_READS = re.compile(r"cowbell (report|doctor|top|keys)|curl |redis-cli .*\binfo\b")
# What differs from run to run: an id, a figure with its unit, or a severity that follows from one.
_FIGURE = (r"(?:\b[0-9a-f]{12}\b|\b(?:note|warning)\b"
           r"|\d+(?:[.,]\d+)*(?:e[+-]\d+)?(?: ?(?:[µum]?s|min|[kKMGT]?i?B|[kM])\b)?)")
_ADDRESS = r"(127\.0\.0\.1:\d+)"
_BAR = re.compile(r" +(#*) +\d[\d.]* [µum]?s  ")
_LEAST_BAR_REQUIRED = 10
_BRANCH_MARK = re.compile(r"(?<=s  ) *\+ ")


@dataclass
class Step:
    section: str
    command: str
    shown: list[str] = field(default_factory=list)


def steps_of(page: str) -> list[Step]:
    steps: list[Step] = []
    section = ""
    for heading, language, block in re.findall(r"^## ([^\n]*)|^```(\w*)\n(.*?)^```", page,
                                               re.M | re.S):
        section = heading or section
        lines = iter(block.splitlines() if language == "console" else [])
        for line in lines:
            if not line.startswith("$ "):
                steps[-1].shown.append(line)
                continue
            command = line[2:]
            while command.endswith("\\") or "<<'EOF'" in command and "\nEOF" not in command:
                command += "\n" + next(lines)
            steps.append(Step(section, command))
    return steps


def _pattern_of(line: str, exact: bool) -> str:
    pattern = ""
    for number, piece in enumerate(re.split(_ADDRESS, " ".join(line.split()))):
        literals = [piece] if exact or number % 2 else re.split(_FIGURE, piece)
        pattern += _FIGURE.join(map(re.escape, literals))
    # Or "(integer) 1" would stand for "(integer) 1000".
    return re.sub(r"(\\ )?…(\\ )?", ".*?", pattern) + (r"(?!\S)" if exact else "")


def first_line_missing(shown: list[str], output: str, exact: bool = False) -> str:
    """The first shown line that `output` lacks, in order. "…" stands for any text.

    Unless `exact`, figures may differ. A stall's short bars rest on few samples, and may be gone.
    So may the branches that they make in its stacks.
    """
    def compared(text: str) -> str:
        return text if exact else _BRANCH_MARK.sub("", text)

    rest = " ".join(compared(output).split())
    for line in shown:
        bar = _BAR.match(line)
        if bar and len(bar[1]) < _LEAST_BAR_REQUIRED:
            continue
        text = compared(line[bar.end(1):] if bar else line)
        found = re.search(_pattern_of(text, exact), rest)
        if not found:
            return line
        rest = rest[found.end():]
    return ""


class Transcript:
    """The page's ports become free ones, or those of a running `agent` and its server.

    Its system folders move under `folder`.
    """

    def __init__(self, page: Path, folder: Path, sandbox: Sandbox,
                 agent: Optional[Agent] = None) -> None:
        self.folder = folder
        self.ports = {usual: free_port() for usual in (6379, 6380, 26379, 19121)}
        if agent:
            self.ports[6379] = int(agent.api("targets")[0]["target"].rpartition(":")[2])
            self.ports[19121] = int(agent.address.rpartition(":")[2])
        self._sandbox = sandbox
        text = re.sub(r"\b(6379|6380|26379|19121)\b", lambda port: str(self.ports[int(port[0])]),
                      page.read_text())
        text = re.sub(r"(?<![\w/])/(?=(etc|var)/)", f"{folder}/", text)
        user, group = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name
        text = text.replace("-o cowbell -g cowbell", f"-o {user} -g {group}")
        self.left = steps_of(text.replace("su cowbell cowbell", f"su {user} {group}"))
        address = f"127.0.0.1:{self.ports[19121]}"
        # These give the programs' defaults the same ports and folders.
        shims = self.path("bin")
        for name, options in {"redis-cli": f"$style -p {self.ports[6379]}",
                              "cowbell-agent": f"--listen {address}",
                              "logrotate": "--state logrotate.state"}.items():
            (shims / name).write_text(f"""#!/bin/sh
                PATH=${{PATH#*:}}
                [ -p /dev/stdout ] || style=--no-raw  # As on a terminal.
                exec {name} {options} "$@"
            """)
            (shims / name).chmod(0o755)
        self._prelude = f"""
            set -eo pipefail
            cd '{folder}'
            export PATH='{shims}:{binary().parent}':$PATH:/usr/sbin
            export COWBELL_AGENT={address} no_proxy='*'
            sudo() {{ "$@"; }}
        """

    def path(self, system_folder: str) -> Path:
        moved = self.folder / system_folder.lstrip("/")
        moved.mkdir(parents=True, exist_ok=True)
        return moved

    def play(self, section: str) -> None:
        """Runs the commands under that heading, which must be the next that has any."""
        assert self.left[0].section == section
        while self.left and self.left[0].section == section:
            self._play(self.left.pop(0))

    def _play(self, step: Step) -> None:
        output = fault = ""

        def succeeds() -> bool:
            nonlocal output, fault
            with tempfile.TemporaryFile("a+") as file:
                status = self._sandbox.popen(["bash", "-c", self._prelude + step.command],
                                             stdin=subprocess.DEVNULL, stdout=file,
                                             stderr=file).wait()
                file.seek(0)
                output = file.read()
            # Doctor's status is that of its worst finding, which may be about this host.
            failed = status > (2 if step.command.startswith("cowbell doctor") else 0)
            missing = first_line_missing(step.shown, output, step.command.startswith("redis-cli"))
            fault = f"exit status {status}" if failed else missing and f"no line {missing!r}"
            return not fault

        try:
            if _ONLY_READS.match(step.command):
                wait_until(succeeds, step.command)
            else:
                assert succeeds(), step.command
        finally:
            print(f"$ {step.command}\n{output}{fault}")
