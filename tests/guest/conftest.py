"""Each kernel boots once, and all the tests share it."""

import os

import pytest

from guest.image import IS_ARM64, KERNELS
from guest.qemu import Guest

# Each of these needs what its own script makes first.
collect_ignore = [name for name, is_made in [("test_arm64.py", IS_ARM64),
                                             ("test_image.py", "COWBELL_IMAGE" in os.environ)]
                  if not is_made]


# The group keeps a kernel's tests on one worker.
@pytest.fixture(scope="session", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"linux-{name}")) for name in KERNELS])
def machine(request, tmp_path_factory):
    """The guest itself, for fixtures that outlive a test. Tests use `guest`."""
    booted = Guest(request.param, tmp_path_factory.mktemp("guest"))
    try:
        booted.wait_for_boot()
        yield booted
    finally:
        booted.close()


@pytest.fixture
def guest(machine):
    """When the test ends, what it spawned is killed and what it set() is put back."""
    earlier = len(machine.spawned)
    yield machine
    print(machine.console()[-2000:])
    while len(machine.spawned) > earlier:
        print(machine.spawned.pop().kill()[-4000:])
    machine.restore_settings()


@pytest.fixture
def folder(guest):
    """An empty folder on the guest's disk."""
    path = guest.run("mktemp -d")
    yield path
    guest.run(f"rm -rf {path}", check=False)
