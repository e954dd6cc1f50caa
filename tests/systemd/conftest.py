"""One machine for all the tests, with the server and the agent installed."""

import datetime
import subprocess

import pytest

from guest.image import cache_folder
from harness import ROOT
from harness.packages import make_packages
from systemd.debian import Debian


def image_folder():
    """Made anew each month, so that few of its libraries need an upgrade."""
    folder = cache_folder() / f"systemd-{datetime.date.today():%Y-%m}"
    if not (folder / "root.ext4").exists():
        subprocess.run([ROOT / "scripts/systemd-image", folder], check=True)
    return folder


def download_dependencies(packages, image, folder):
    """What apt would fetch for them on the guest, which has no network."""
    subprocess.run(
        ["apt-get", "install", "-qq", "--download-only", "--no-install-recommends",
         "-o", f"Dir::State::status={image}/status", "-o", f"Dir::Cache={folder}",
         "-o", "Dir::Cache::archives=.", "-o", "Debug::NoLocking=1", *packages], check=True)
    return list(folder.glob("*.deb"))


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    image = image_folder()
    built = make_packages(tmp_path_factory.mktemp("packages"))
    ours = [built[f"cowbell-{name}"] for name in ("server", "agent", "profiler")]
    needed = download_dependencies(ours, image, tmp_path_factory.mktemp("dependencies"))
    machine = Debian(image / "root.ext4", tmp_path_factory.mktemp("debian"), ours + needed)
    try:
        machine.boot("6.1")
        machine("dpkg --force-unsafe-io --install /packages/*.deb")
        yield machine
    finally:
        machine.close()
