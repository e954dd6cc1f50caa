"""What a guest boots from: one of Debian's kernels, and a disk that holds the build."""

import fcntl
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import build_folder

KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
# In the order of loading. Those that a kernel has built in are not found, and not needed.
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
           "failover", "net_failover", "virtio_net", "veth"]
DEBIAN_PROGRAMS = ["busybox", "redis-server", "redis-cli", "redis-benchmark", "setpriv",
                   "crun", "ip"]


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def cache_folder():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("COWBELL_GUEST_CACHE") or home / "cowbell" / "guest")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def kernel_folder(version):
    """Holds `vmlinuz` and `modules`. They are downloaded once for each of Debian's releases."""
    package = re.search(r"Depends: (linux-image-\S+)",
                        output_of("apt-cache", "depends", KERNELS[version]))[1]
    folder = cache_folder() / f"{package}-{len(MODULES)}-modules"
    with open(cache_folder() / f"{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
                unpack_kernel(package, Path(scratch)).rename(folder)
    return folder


def unpack_kernel(package, scratch):
    output_of("apt-get", "download", "-qq", package, cwd=scratch)
    output_of("dpkg", "--extract", next(scratch.glob("*.deb")), scratch / "all")
    kept = scratch / "kept"
    (kept / "modules").mkdir(parents=True)
    next(scratch.glob("all/boot/vmlinuz-*")).rename(kept / "vmlinuz")
    for order, name in enumerate(MODULES):
        for module in scratch.glob(f"all/**/{name}.ko*"):
            data = module.read_bytes()
            (kept / "modules" / f"{order:02}-{name}.ko").write_bytes(
                lzma.decompress(data) if module.suffix == ".xz" else data)
    return kept


def programs():
    build = build_folder()
    rigs = [*build.glob("tests/bin/probe-*"), *build.glob("tests/bin/cowbell-load")]
    return [*build.glob("bin/cowbell*"), *rigs, *map(Path, map(shutil.which, DEBIAN_PROGRAMS))]


def make_disk(path, kernel):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        for folder in ("usr/bin", "dev", "proc", "sys", "tmp", "etc", "run"):
            (root / folder).mkdir(parents=True)
        (root / "bin").symlink_to("usr/bin")
        shutil.copy(Path(__file__).with_name("init"), root)
        shutil.copytree(kernel / "modules", root / "modules")
        libraries = set()
        for program in programs():
            shutil.copy(program, root / "usr/bin" / program.name)
            # ldd fails on a static program.
            needs = subprocess.run(["ldd", program], text=True, capture_output=True).stdout
            libraries.update(re.findall(r"\s/(\S+) \(0x", needs))
        for library in libraries:
            (root / library).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(f"/{library}", root / library)
        output_of("/sbin/mkfs.ext4", "-q", "-d", root, "-E", "root_owner=0:0,lazy_journal_init",
                  path, "2G")
