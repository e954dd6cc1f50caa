"""A running guest. Use it for correctness, never for timing: it is emulated."""

import contextlib
import json
import shlex
import socket
import subprocess

from guest.image import boot_command, make_disk
from harness import Client, free_port, wait_until
from harness.machine import Machine

THP = "/sys/kernel/mm/transparent_hugepage"


class Guest(Machine):
    """Two CPUs, 2 GB, cgroup v2 and an ext4 root, with no way out to any network.

    On its PATH are the build's programs, Debian's redis-server, -cli and -benchmark, and BusyBox.
    BusyBox's shell prefers its own applets: util-linux's setpriv is /usr/bin/setpriv.
    """

    def __init__(self, version, folder, add_files=lambda root: None):
        super().__init__()
        self.version = version
        self._console = folder / "console"
        self._disk = folder / "disk"
        self._port = free_port()
        self._settings = {}
        make_disk(self._disk, add_files)
        with open(self._console, "wb") as console:
            self._qemu = subprocess.Popen([
                *boot_command(version, self._disk), "-m", "2048", "-serial", "stdio",
                "-nic", "user,model=virtio-net-pci,restrict=on,"
                        f"hostfwd=tcp:127.0.0.1:{self._port}-:23",
            ], stdin=subprocess.DEVNULL, stdout=console, stderr=console)

    def console(self):
        return self._console.read_text(errors="replace")

    def wait_for_boot(self):
        def is_ready():
            assert self._qemu.poll() is None, self.console()
            return "The guest is ready" in self.console()

        wait_until(is_ready, f"Linux {self.version} to boot", timeout=240)

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
        self._disk.unlink()

    def open_shell(self):
        shell = socket.create_connection(("127.0.0.1", self._port))
        shell.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return shell

    def read(self, path):
        return self.run(f"cat {path}")

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(str(text))} >{path}")

    def set(self, path, value):
        """Changes a setting in /proc or /sys, until restore_settings()."""
        if path not in self._settings:
            before = self.read(path)
            self._settings[path] = before.partition("[")[2].partition("]")[0] or before
        self.write(path, value)

    def restore_settings(self):
        while self._settings:
            self.write(*self._settings.popitem())

    @staticmethod
    def children_of(process):
        """Shell text that expands to their pids."""
        return f"$(cat /proc/{process.pid}/task/{process.pid}/children)"

    def wait_for_port(self, port):
        wait_until(lambda: f":{port} " in self.run("netstat -ltn"), f"port {port}", timeout=180)

    def client(self, port):
        """A RESP client of a server that listens, or soon will, on the guest's loopback."""
        self.wait_for_port(port)
        return Client(self.spawn(f"nc 127.0.0.1 {port}").socket)

    def get(self, port, path):
        """The body of the answer to an HTTP GET on the guest's loopback."""
        return self.run(f"wget -qO- http://127.0.0.1:{port}{path}")

    def get_json(self, port, path):
        return json.loads(self.get(port, path))

    @contextlib.contextmanager
    def cgroup(self, name):
        """A new control group's folder. What was spawned inside the block is killed at its end."""
        folder = f"/sys/fs/cgroup/{name}"
        self.run(f"mkdir {folder}")
        earlier = len(self.spawned)
        try:
            yield folder
        finally:
            self.write(f"{folder}/cgroup.kill", 1)
            self.kill_spawned(keep=earlier)
            wait_until(lambda: "populated 0" in self.read(f"{folder}/cgroup.events"))
            self.run(f"rmdir {folder}")

    def spawn_in(self, cgroup, command):
        return self.spawn(f"sh -c 'echo $$ >{cgroup}/cgroup.procs; exec \"$@\"' - {command}")
