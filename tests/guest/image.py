"""What a guest boots from: one of Debian's kernels, an initrd, and a disk that holds the build.

If scripts/package-arm64 made the build, the guest is arm64 and runs its packages.
"""

import fcntl
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import build_folder

SYSROOT = build_folder() / "sysroot"
IS_ARM64 = SYSROOT.exists()
ARCHITECTURE = "arm64" if IS_ARM64 else "amd64"
APT = {**os.environ, "APT_CONFIG": str(build_folder() / "apt/apt.conf")} if IS_ARM64 else None
# Later processors' vector, string and pointer-signing instructions are slow to emulate.
EMULATOR = (["qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1"] if IS_ARM64 else
            ["qemu-system-x86_64", "-cpu", "Westmere"])
CONSOLE = "ttyAMA0" if IS_ARM64 else "ttyS0"
KERNELS = {"6.1": f"linux-image-cloud-{ARCHITECTURE}",
           "6.12": f"linux-image-6.12-cloud-{ARCHITECTURE}"}
# In the order of loading. Those that a kernel has built in are not found, and not needed.
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
           "virtio_blk", "failover", "net_failover", "virtio_net", "veth"]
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
                        output_of("apt-cache", "depends", KERNELS[version], env=APT))[1]
    folder = cache_folder() / f"{package}-{len(MODULES)}-modules"
    with open(cache_folder() / f"{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
                unpack_kernel(package, Path(scratch)).rename(folder)
    return folder


def unpack_kernel(package, scratch):
    output_of("apt-get", "download", "-qq", package, cwd=scratch, env=APT)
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


def boot_command(version, disk, kernel_arguments=""):
    """Writes an initrd beside `disk`, and returns a QEMU command that boots one of KERNELS on it.

    An NVMe disk would need no initrd, but QEMU 7.2's can stop completing requests for good.
    """
    kernel = kernel_folder(version)
    initrd = disk.with_name("initrd")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in ("dev", "root"):
            (root / folder).mkdir()
        shutil.copy(Path(__file__).with_name("initrd_init"), root / "init")
        shutil.copy(debian_program("busybox"), root)
        shutil.copytree(kernel / "modules", root / "modules")
        names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
        output_of("busybox", "cpio", "-o", "-H", "newc", "-F", initrd, input=names, cwd=root)
    return [*EMULATOR, "-nodefaults", "-no-reboot", "-display", "none", "-smp", "2",
            # With a thread for each CPU, one can run kernel text that the other is patching.
            "-accel", "tcg,thread=single",
            "-kernel", kernel / "vmlinuz", "-initrd", initrd,
            "-append", f"console={CONSOLE} quiet panic=-1 mitigations=off cryptomgr.notests "
                       f"no_timer_check tsc=reliable {kernel_arguments}",
            "-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]


def debian_program(name):
    return Path(shutil.which(name, path=f"{SYSROOT}/usr/bin:{SYSROOT}/bin" if IS_ARM64 else None))


def rigs():
    build = build_folder()
    return [*build.glob("tests/bin/probe-*"), *build.glob("tests/bin/cowbell-load")]


def add_own_programs(root):
    libraries = set()
    for program in [*build_folder().glob("bin/cowbell*"), *rigs(),
                    *map(debian_program, DEBIAN_PROGRAMS)]:
        shutil.copy(program, root / "usr/bin" / program.name)
        # ldd fails on a static program.
        needs = subprocess.run(["ldd", program], text=True, capture_output=True).stdout
        libraries.update(re.findall(r"\s/(\S+) \(0x", needs))
    for library in libraries:
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)


def add_arm64_programs(root):
    for package in build_folder().glob("packages/*.deb"):
        output_of("dpkg-deb", "--extract", package, root)
    for program in [*rigs(), *map(debian_program, DEBIAN_PROGRAMS)]:
        shutil.copy(program, root / "usr/bin" / program.name)

    # This machine's ldd cannot read them.
    (root / "lib").mkdir()
    unread = list((root / "usr/bin").iterdir())
    while unread:
        for name in re.findall(r"NEEDED.*\[(.*)]", output_of("readelf", "--dynamic", unread.pop())):
            if not (root / "lib" / name).exists():
                found, *_ = [*SYSROOT.glob(f"lib/aarch64-linux-gnu/{name}"),
                             *SYSROOT.glob(f"usr/lib/aarch64-linux-gnu/{name}")]
                unread.append(shutil.copy(found, root / "lib" / name))


def make_disk(path, add_files):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        for folder in ("usr/bin", "sbin", "dev", "proc", "sys", "tmp", "etc", "run"):
            (root / folder).mkdir(parents=True)
        (root / "bin").symlink_to("usr/bin")
        shutil.copy(Path(__file__).with_name("init"), root / "sbin")
        (add_arm64_programs if IS_ARM64 else add_own_programs)(root)
        add_files(root)
        output_of("/sbin/mkfs.ext4", "-q", "-d", root, "-E", "root_owner=0:0,lazy_journal_init",
                  path, "2G")
