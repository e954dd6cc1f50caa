"""Tests that run in QEMU, on Debian's kernels. `scripts/test --guest` includes them."""
