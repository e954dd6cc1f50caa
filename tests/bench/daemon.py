"""An agent beside one server, for the length of a `with` block."""

import contextlib
import re
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Iterator

from bench.load import MeasurementFailed
from harness import Server, binary, free_port, wait_until


class Daemon:
    def __init__(self, process: "subprocess.Popen[bytes]", port: int, log: Path) -> None:
        self.pid = process.pid
        self._process = process
        self._port = port
        self._log = log

    def metric(self, name: str) -> float:
        """The sum of its series, from a new scrape; 0 if it has none or nothing listens yet."""
        if self._process.poll() is not None:
            raise MeasurementFailed(f"the agent ended: {self._log.read_text()[-500:]}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self._port}/metrics", timeout=10) as reply:
                text = reply.read().decode()
        except OSError:
            return 0
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)", text, re.MULTILINE)))


@contextlib.contextmanager
def agent_beside(server: Server, *flags: str) -> Iterator[Daemon]:
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="cowbell-bench-") as folder:
        log = Path(folder) / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(binary("cowbell-agent")), "--target", server.url, "--listen",
                 f"127.0.0.1:{port}", "--state-dir", folder, *flags], stdout=output, stderr=output)
        try:
            agent = Daemon(process, port, log)
            wait_until(lambda: agent.metric("cowbell_target_process_found"), "the agent")
            yield agent
        finally:
            process.terminate()
            process.wait()
