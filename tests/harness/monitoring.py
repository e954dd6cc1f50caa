"""Debian's Prometheus and Alertmanager on loopback, with the project's rules and a webhook."""

import contextlib
import http.server
import json
import re
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Iterator, Optional

from harness.places import ROOT, free_port
from harness.waiting import wait_until

_MILLISECONDS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Webhook(http.server.HTTPServer):
    """Keeps every alert that is posted to it."""

    def __init__(self) -> None:
        self.alerts: list[dict[str, Any]] = []
        alerts = self.alerts

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                alerts.extend(json.loads(body)["alerts"])
                self.send_response(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)


class Monitoring:
    def __init__(self, port: int, webhook: Webhook) -> None:
        self._port = port
        self._started = time.time()
        self.alerts = webhook.alerts

    def api(self, path: str, parameters: dict[str, Any]) -> Any:
        url = f"http://127.0.0.1:{self._port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with _direct.open(url) as response:
            return json.load(response)["data"]

    def now(self, query: str) -> list[float]:
        """The value of each series."""
        return [float(found["value"][1]) for found in self.api("query", {"query": query})["result"]]

    def received(self, status: str) -> set[tuple[str, Optional[str]]]:
        """The name and the target of each alert that came as "firing", or as "resolved"."""
        return {(alert["labels"]["alertname"], alert["labels"].get("target"))
                for alert in self.alerts if alert["status"] == status}

    def history(self, query: str) -> list[float]:
        """Every value of every series, once a second since Prometheus started."""
        data = self.api("query_range",
                        {"query": query, "start": self._started, "end": time.time(), "step": 1})
        return [float(value) for found in data["result"] for _, value in found["values"]]


def _is_ready(port: int) -> bool:
    try:
        _direct.open(f"http://127.0.0.1:{port}/-/ready").close()
    except OSError:
        return False
    return True


def _serve(stack: contextlib.ExitStack, folder: Path, program: str, config: str,
           *flags: str) -> int:
    port = free_port()
    path = folder / f"{program}.yml"
    path.write_text(config)
    process = stack.enter_context(subprocess.Popen(
        [program, f"--config.file={path}", f"--web.listen-address=127.0.0.1:{port}",
         "--log.level=warn", *flags]))
    stack.callback(process.kill)
    wait_until(lambda: _is_ready(port), f"{program} to start")
    return port


@contextlib.contextmanager
def monitor(agent_port: int, folder: Path, speed: int = 1) -> Iterator[Monitoring]:
    """Uses the shipped configuration, with other ports and a scrape every second.

    The rules' windows and waits are divided by `speed`.
    """
    def shorter(span: re.Match[str]) -> str:
        return f"{int(span[1]) * _MILLISECONDS[span[2]] // speed}ms"

    rules = (ROOT / "dashboards/prometheus/rules.yml").read_text()
    (folder / "rules.yml").write_text(
        re.sub(r"(?:(?<=\[)|(?<=for: ))(\d+)([smhd])\b", shorter, rules))
    with contextlib.ExitStack() as stack:
        webhook = stack.enter_context(Webhook())
        threading.Thread(target=webhook.serve_forever).start()
        stack.callback(webhook.shutdown)

        hook = {"url": f"http://127.0.0.1:{webhook.server_port}/"}
        routing = {"route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s",
                             "group_interval": "1s"},
                   "receivers": [{"name": "hook", "webhook_configs": [hook]}]}
        manager = _serve(stack, folder, "prometheus-alertmanager", json.dumps(routing),
                         f"--storage.path={folder}/alerts", "--cluster.listen-address=")

        config = (ROOT / "dashboards/prometheus/prometheus.yml").read_text()
        for shipped, here in {"@datadir@/cowbell/prometheus": str(folder), "15s": "1s",
                              ':19121"': f':{agent_port}"', ':9093"': f':{manager}"'}.items():
            assert shipped in config
            config = config.replace(shipped, here)
        yield Monitoring(
            _serve(stack, folder, "prometheus", config, f"--storage.tsdb.path={folder}/series"),
            webhook)
