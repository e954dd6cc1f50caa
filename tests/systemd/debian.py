"""Debian 12 in QEMU, with systemd as init, no network, and a disk that outlives a boot."""

import base64
import subprocess
from pathlib import Path
from typing import Iterable, Optional

from guest.image import boot_command

FILES = Path(__file__).parent / "files"

# The image has no udev, so a login prompt would wait for its device for ever.
KERNEL_ARGUMENTS = "systemd.mask=getty.target systemd.wants=test-shell.service"


class Debian:
    def __init__(self, image: Path, folder: Path, packages: Iterable[Path]) -> None:
        """Copies the image to `folder`, and the packages to /packages on that copy."""
        self._disk = folder / "root.ext4"
        self._console = folder / "console.log"
        self._qemu: Optional[subprocess.Popen[str]] = None
        subprocess.run(["cp", "--sparse=always", image, self._disk], check=True)
        edits = [f'write "{FILES}/test-shell" test-shell', "cd /etc/systemd/system",
                 f'write "{FILES}/test-shell.service" test-shell.service',
                 "cd /", "mkdir packages", "cd packages",
                 *(f'write "{package}" {package.name}' for package in packages)]
        subprocess.run(["/sbin/debugfs", "-w", "-f", "-", self._disk], input="\n".join(edits),
                       text=True, stdout=subprocess.DEVNULL, check=True)

    def boot(self, version: str) -> None:
        self._qemu = subprocess.Popen(
            [*boot_command(version, self._disk, KERNEL_ARGUMENTS), "-m", "1536", "-nic", "none",
             "-serial", f"file:{self._console}", "-serial", "stdio"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        while not self._read_line().endswith("ready"):
            pass

    def _read_line(self) -> str:
        assert self._qemu and self._qemu.stdout
        line = self._qemu.stdout.readline()
        if not line:
            raise EOFError(f"the guest stopped:\n{self._console.read_text(errors='replace')}")
        return line.strip()

    def _send(self, script: str) -> None:
        assert self._qemu and self._qemu.stdin
        print(base64.b64encode(script.encode()).decode(), file=self._qemu.stdin, flush=True)

    def attempt(self, script: str) -> tuple[int, str]:
        """Runs a bash script as root, and returns its status and all that it printed."""
        self._send(script)
        status, _, output = self._read_line().partition(" ")
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def __call__(self, script: str) -> str:
        """The output of a script that must succeed."""
        status, output = self.attempt(script)
        if status != 0:
            _, journal = self.attempt("journalctl --no-pager -b -n 60")
            raise AssertionError(f"`{script}` exited with {status}:\n{output}\n\n{journal}")
        return output

    def power_off(self) -> None:
        assert self._qemu
        self._send("systemctl poweroff")
        self._qemu.communicate(timeout=300)

    def close(self) -> None:
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
        self._disk.unlink()
