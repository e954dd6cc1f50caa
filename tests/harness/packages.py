"""The Debian packages of the build under test."""

import subprocess
from pathlib import Path

from harness.places import build_folder


def make_packages(folder: Path) -> dict[str, Path]:
    """The .deb files by package name. They are compressed lightly, which saves time."""
    subprocess.run(["cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", folder,
                    "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip"], check=True)
    return {path.name.partition("_")[0]: path for path in folder.glob("*.deb")}
