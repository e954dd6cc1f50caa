"""Every tier of probes, on kernels that allow them all."""

import pytest

from guest.qemu import THP
from harness import wait_until
from probes.rig import Subject, Watched, Watcher, amplification
from probes.truth import HUGE_PAGE, OWN_PAGES, PAGE, Truth

TIERS = {"function": {"fentry"}, "kprobe": {"kprobe"},
         "tracepoint": {"tracepoint", "uprobe", "scheduler"}}
TIERED_PROBES = ["fork", "page_table_copy", "cow", "thp_split", "fsync"]
SERVICE = "/usr/bin/setpriv --reuid 65534 --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon"
# Emulated CPUs take turns, so whatever a fork wakes on the other one would count as its own time.
ON_FIRST_CPU = "taskset 1"


def mechanisms_of(watcher):
    return {watcher.mechanisms[probe] for probe in TIERED_PROBES}


@pytest.mark.usefixtures("guest")
class TestTier(Truth):
    # Emulation slows the rest of a fork far more than it slows the copying of descriptors.
    DESCRIPTORS = 200_000

    @pytest.fixture(scope="class", params=TIERS)
    def watcher(self, request, machine):
        started = Watcher(machine, f"{request.param} 64 1000000", ON_FIRST_CPU)
        assert mechanisms_of(started) <= TIERS[request.param], started.obstacles
        assert "none" not in started.mechanisms.values(), started.obstacles
        yield started
        started.process.kill()

    def test_khugepaged_amplifies_only_above_the_default_max_ptes_shared(self, guest, subject):
        def full_scans():
            return int(guest.read(f"{THP}/khugepaged/full_scans"))

        assert guest.read(f"{THP}/khugepaged/max_ptes_shared") == "256"
        subject.fill_huge(64)
        subject.fork()
        subject("write_huge", 64)
        guest.set(f"{THP}/khugepaged/pages_to_scan", 65536)
        guest.set(f"{THP}/khugepaged/scan_sleep_millisecs", 20)
        scans = full_scans()
        wait_until(lambda: full_scans() >= scans + 2, "a whole scan")
        assert subject.huge_pages() == 0
        assert amplification(subject.figures()) == 1

        guest.set(f"{THP}/khugepaged/max_ptes_shared", 511)
        wait_until(lambda: subject.huge_pages() == subject.figures()["collapses"] == 64)
        figures = wait_until(lambda: (now := subject.figures())["collapse_bytes"] == 64 * HUGE_PAGE
                             and now)
        print(f"amplification {amplification(figures):.0f}")
        assert amplification(figures) > 400

    def test_split_pages_go_on_being_copied_after_the_child_has_gone(self, guest, subject):
        """The process's RSS stays as it was, but the memory in use grows by each copy."""
        def charged_pages():
            return int(guest.read(f"{cgroup}/memory.current")) // PAGE

        guest.set(f"{THP}/khugepaged/scan_sleep_millisecs", 3_600_000)
        with guest.cgroup("split") as cgroup:
            guest.write(f"{cgroup}/cgroup.procs", subject.process.pid)
            subject.fill_huge(16)
            subject.fork()
            subject("write_huge", 16)
            subject("kill_child")
            copies, charged = subject.figures()["cow_faults"], charged_pages()
            # A huge page is freed once all of it is copied, so stop short of that in each.
            subject("write_alternate", 4096)
            copies = subject.figures()["cow_faults"] - copies
            assert copies == pytest.approx(4096, rel=0.01)
            assert copies == pytest.approx(charged_pages() - charged, rel=0.1)


def test_the_tiers_agree_on_one_process(guest, folder):
    watchers = [Watcher(guest, tier) for tier in TIERS]
    subject = Subject(guest)
    for watcher in watchers:
        assert watcher("watch", watcher("add"), subject.process.pid) is None
    for command in ("map 16384", "write 16384", "map_huge 8", "write_huge 8", "fork"):
        subject(command)
    for watcher in watchers:
        assert "fork" in [event["type"] for event in watcher("events", 0)]
    before = [watcher("read", 0)["cow_faults"] for watcher in watchers]
    for command in ("write 2000", "collapse 2", f"fsync 3 {folder}/a.rdb",
                    f"fdatasync 2 {folder}/a.aof", "sleep 1"):
        subject(command)
    readings = [watcher("read", 0) for watcher in watchers]

    def counts(figures):
        return ([figures[name] for name in ("splits", "collapses", "collapse_bytes")]
                + [figures[name]["count"] for name in ("fork", "sync_rdb", "sync_aof")])

    copies = [figures["cow_faults"] - earlier for figures, earlier in zip(readings, before)]
    print(copies, [counts(figures) for figures in readings])
    assert 2000 <= copies[0] == copies[1] == copies[2] <= 2000 + OWN_PAGES
    assert counts(readings[0]) == counts(readings[1]) == counts(readings[2])


def test_two_capabilities_suffice_at_debians_perf_event_paranoid(guest):
    assert guest.read("/proc/sys/kernel/perf_event_paranoid") == "3"
    by_default = Watcher(guest, "auto", SERVICE)
    assert mechanisms_of(by_default) == {"fentry"}, by_default.obstacles
    assert "none" not in by_default.mechanisms.values(), by_default.obstacles
    by_default.process.kill()

    # This tier loses the time in faults, and nothing else.
    watcher = Watcher(guest, "tracepoint", SERVICE)
    assert [probe for probe, how in watcher.mechanisms.items() if how == "none"] == ["cow_time"]
    assert "perf_event_paranoid" in watcher.obstacles["cow_time"]
    subject = Watched(guest, watcher)
    subject.fill(2000)
    subject.fork()
    subject("write", 2000)
    assert subject.figures()["cow_faults"] == pytest.approx(2000, rel=0.01)
    assert subject.figures()["cow_time"] is None
