"""Needs the `sanitizers` preset. It shows that a fault would fail the tests that run with it."""

from harness import binary


def test_a_fault_is_reported(sanitizer_reports):
    assert b"__asan_report_load" in binary().read_bytes()
    assert "heap-buffer-overflow" in sanitizer_reports.provoke("overrun")
    assert "signed integer overflow" in sanitizer_reports.provoke("overflow")
