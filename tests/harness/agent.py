"""A cowbell-agent process, and what it serves."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from harness.places import binary, free_port
from harness.waiting import wait_until

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> str:
    with _DIRECT.open(url, timeout=30) as response:
        return str(response.read().decode())


class Metrics:
    """One scrape. metrics("name", label="value") is the one matching sample, or None."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples: list[tuple[str, dict[str, str], float]] = []
        for line in text.splitlines():
            if line and not line.startswith("#"):
                match = _SAMPLE.fullmatch(line)
                assert match, line
                labels = dict(_LABEL.findall(match[2] or ""))
                self.samples.append((match[1], labels, float(match[3])))

    def all(self, name: str, /, **labels: str) -> list[float]:
        return [value for its_name, its_labels, value in self.samples
                if its_name == name and labels.items() <= its_labels.items()]

    def __call__(self, name: str, /, **labels: str) -> Optional[float]:
        values = self.all(name, **labels)
        assert len(values) <= 1, f"{name} {labels} matches {len(values)} series"
        return values[0] if values else None


class Agent:
    """Watches `targets`, which are URLs. Keywords are options, with `_` for `-`; None drops one."""

    def __init__(self, *targets: str, prefix: Sequence[str] = (),
                 env: Optional[Mapping[str, str]] = None, **options: Any) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="cowbell-test-"))
        self.state_dir = self._home / "state"
        self.address = f"127.0.0.1:{free_port()}"
        self._command = [*prefix, str(binary("cowbell-agent"))]
        for target in targets:
            self._command += ["--target", target]
        for name, value in {"listen": self.address, "state_dir": self.state_dir, **options}.items():
            if value is not None:
                self._command += ["--" + name.replace("_", "-"), str(value)]
        self._env = {**os.environ, **(env or {})}
        self.process: Optional[subprocess.Popen[bytes]] = None

    def start(self) -> "Agent":
        with open(self._home / "log", "ab") as log:
            process = self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def serves() -> bool:
            assert process.poll() is None, self.log()
            try:
                return self.get("/healthz") == "ok\n"
            except OSError:
                return False

        wait_until(serves, "the agent to start")
        return self

    def log(self) -> str:
        return (self._home / "log").read_text(errors="replace")

    def get(self, path: str) -> str:
        return fetch(f"http://{self.address}{path}")

    def metrics(self) -> Metrics:
        return Metrics(self.get("/metrics"))

    def api(self, name: str) -> Any:
        """The list under /api/v1/NAME, or the whole answer if it holds no such list."""
        answer = json.loads(self.get(f"/api/v1/{name}"))
        return answer.get(name.partition("?")[0], answer)

    def tool(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        """Runs `cowbell` against this agent."""
        return subprocess.run([str(binary("cowbell")), *arguments, "--agent", self.address],
                              capture_output=True, text=True, timeout=120)

    def stop(self, kill: bool = False) -> int:
        assert self.process
        if kill:
            self.process.kill()
        else:
            self.process.terminate()
        return self.process.wait(60)

    def close(self) -> None:
        if self.process:
            self.stop(kill=True)
        shutil.rmtree(self._home, ignore_errors=True)

    def __enter__(self) -> "Agent":
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
