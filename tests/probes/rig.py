"""The two programs beside this file, driven from a test on any Machine."""

import json

from harness import wait_until


class Subject:
    """probe-subject. Calling it gives one of its commands, and returns its answer."""

    def __init__(self, machine, prefix=""):
        self.process = machine.spawn(f"{prefix} probe-subject")
        self.own_pid = int(self.process.read_line())

    def begin(self, *words):
        self.process.write_line(" ".join(map(str, words)))

    def finish(self):
        return int(self.process.read_line())

    def __call__(self, *words):
        self.begin(*words)
        return self.finish()


class Watcher:
    """probe-watcher."""

    def __init__(self, machine, arguments, prefix=""):
        self.process = machine.spawn(f"{prefix} probe-watcher {arguments}")
        statuses = json.loads(self.process.read_line())
        self.mechanisms = {probe: status["mechanism"] for probe, status in statuses.items()}
        self.obstacles = {probe: status["obstacle"] for probe, status in statuses.items()}

    def __call__(self, *words):
        self.process.write_line(" ".join(map(str, words)))
        while " warning: " in (line := self.process.read_line()):
            print(line)
        return json.loads(line)


class Watched(Subject):
    """A subject with a target of its own."""

    def __init__(self, machine, watcher):
        super().__init__(machine)
        self.watcher = watcher
        self.target = watcher("add")
        self._events = []
        assert watcher("watch", self.target, self.process.pid) is None

    def sees_calls(self):
        """Without function probes or uprobes, a fork or a sync is seen only from within."""
        return self.watcher.mechanisms["fork"] != "tracepoint"

    def figures(self):
        return self.watcher("read", self.target)

    def events(self, *types):
        """Those of these types since the last call."""
        events, self._events = self._events + self.watcher("events", self.target), []
        return [event for event in events if event["type"] in types]

    def fork(self, *words):
        """Taking the events also waits for the probes that a save needs to be attached."""
        result = self(*words or ["fork"])
        self._events += self.watcher("events", self.target)
        return result

    def await_loop(self):
        wait_until(lambda: self.figures().get("turn_started_ns") == 0, "it to wait for a line")

    def turn(self, *words):
        """Gives a command. Returns its answer, and the stalls of the first thread meanwhile."""
        self.await_loop()
        self.events()
        answer = self(*words)
        self.await_loop()
        return answer, [stall for stall in self.events("stall") if stall["on_command_thread"]]

    def fill(self, pages):
        self("map", pages)
        self("write", pages)

    def fill_huge(self, huge_pages):
        self("map_huge", huge_pages)
        self("write_huge", huge_pages)
        assert self.huge_pages() == huge_pages

    def huge_pages(self):
        """By the kernel's own account."""
        line = self.process.machine.run(f"grep AnonHugePages /proc/{self.process.pid}/smaps_rollup")
        return int(line.split()[1]) // 2048


def amplification(figures):
    return (figures["cow_bytes"] + figures["collapse_bytes"]) / (figures["cow_faults"] * 4096)
