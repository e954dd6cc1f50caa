"""The OCI image, run by crun. Only `scripts/image --test` runs this."""

import contextlib
import json
import os
import tarfile

import pytest

from guest.qemu import Guest

# Emulation is too slow for the demo's usual size.
DEMO = ["cowbell-demo", "--maxmemory", "48mb"]


def make_bundle(folder):
    """What a container engine makes of the image, with only the capabilities that the docs name."""
    with tarfile.open(os.environ["COWBELL_IMAGE"]) as image:
        def blob(descriptor):
            return image.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))

        manifest = json.load(blob(json.load(image.extractfile("index.json"))["manifests"][0]))
        environment = json.load(blob(manifest["config"]))["config"]["Env"]
        for layer in manifest["layers"]:
            with tarfile.open(fileobj=blob(layer), mode="r|*") as files:
                files.extractall(folder / "root", (file for file in files if not file.isdev()))
    (folder / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": "root"},
        "process": {"args": DEMO, "cwd": "/", "env": environment, "noNewPrivileges": True,
                    "capabilities": dict.fromkeys(["bounding", "effective", "permitted"],
                                                  ["CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE"])},
        "mounts": [{"destination": "/proc", "type": "proc"},
                   {"destination": "/dev", "type": "tmpfs"},
                   {"destination": "/sys", "type": "sysfs", "options": ["ro"]}],
        "linux": {"namespaces": [{"type": kind} for kind in
                                 ("pid", "network", "mount", "ipc", "uts", "cgroup")]}}))


@pytest.mark.timeout(900)
def test_the_image_runs_the_demo(tmp_path):
    guest = Guest("6.12", tmp_path, add_files=lambda root: make_bundle(root / "bundle"))
    with contextlib.closing(guest):
        guest.wait_for_boot()
        demo = guest.spawn("sh -c 'crun run -b /bundle demo </dev/null; echo status $?'")
        demo.socket.settimeout(600)
        output = demo.read_to_end()
    print(output)
    assert output.endswith("status 0\n")
    # Only the probes know of page tables and faults, and only the profiler of the C library.
    for words in ("rdb save, ok", "of page tables", "faults", "stopped", "slow_command", "libc"):
        assert words in output
