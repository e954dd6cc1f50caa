"""The packages under real systemd, in QEMU. `scripts/test --systemd` runs these tests."""
