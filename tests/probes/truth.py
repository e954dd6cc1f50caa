"""What every tier must get right. A subclass supplies the `machine` and `watcher` fixtures."""

import errno
import signal
from statistics import median

import pytest

from harness import wait_until
from probes.rig import Subject, Watched, amplification

PAGE = 4096
HUGE_PAGE = 512 * PAGE
# After a fork, the subject also copies a few pages of its stack and its C library.
OWN_PAGES = 16
FORKED_PAGES = 65536


class Truth:
    # Enough to slow a fork severalfold, and within a container's usual limit.
    DESCRIPTORS = 19_000

    @pytest.fixture
    def subject(self, machine, watcher):
        watched = Watched(machine, watcher)
        yield watched
        watched.process.kill()
        watcher("remove", watched.target)
        losses = watcher("losses")
        assert losses["lost_events"] == losses["full_maps"] == losses["lost_returns"] == 0

    def test_writes_to_shared_pages_are_copies(self, subject):
        subject.fill(4000)
        subject.fork()
        own_ns, stalls = subject.turn("write", 4000)
        subject("write", 4000)
        figures = subject.figures()
        assert figures["cow_faults"] == pytest.approx(4000, rel=0.01)
        assert figures["cow_bytes"] == figures["cow_faults"] * PAGE
        # Faults are timed from a moment after they are first counted.
        assert figures["cow_time"]["count"] == pytest.approx(figures["cow_faults"], abs=OWN_PAGES)
        assert figures["splits"] == 0
        cow_ns, waited_ns = (sum(stall[part] for stall in stalls)
                             for part in ("cow_ns", "cpu_wait_ns"))
        assert 0 < cow_ns <= figures["cow_time"]["ns"]
        # The rest of the loop's time is the processor's, entering and leaving the kernel.
        assert 0.1 * (own_ns - waited_ns) < cow_ns < 1.2 * own_ns

    def test_writes_after_the_child_has_gone_copy_nothing(self, subject):
        # The kernel does copy a page that still waits in another CPU's batch for the LRU.
        subject("pin")
        subject.fill(2000)
        subject.fork()
        subject("kill_child")
        before = subject.figures()["cow_faults"]
        subject("write", 2000)
        assert subject.figures()["cow_faults"] == before

    def test_the_kernels_own_writes_are_copies(self, subject):
        subject.fill(2000)
        subject.fork()
        subject("write_by_kernel", 2000)
        assert subject.figures()["cow_faults"] == pytest.approx(2000, rel=0.01)

    def test_fresh_pages_and_the_zero_page_are_not_copies(self, subject):
        subject.fill(1000)
        subject("map", 1000)
        subject("read", 1000)
        subject("write", 1000)
        subject("map_huge", 4)
        subject("read", 4 * 512)
        subject("write_huge", 4)
        assert subject.figures()["cow_faults"] == 0

    def test_a_write_to_a_huge_page_splits_it_and_copies_one_base_page(self, subject):
        subject.fill_huge(32)
        subject.fork()
        subject("write_huge", 32)
        subject("write", 100)
        figures = subject.figures()
        assert subject.huge_pages() == 0
        assert figures["splits"] == 32
        assert 32 + 99 <= figures["cow_faults"] <= 32 + 99 + OWN_PAGES
        assert amplification(figures) == 1

    def test_collapsing_what_the_child_shares_amplifies(self, subject):
        subject.fill_huge(64)
        subject.fork()
        subject("write_huge", 64)
        subject("collapse", 64)
        figures = subject.figures()
        assert figures["collapses"] == subject.huge_pages() == 64
        assert figures["collapse_bytes"] == 64 * HUGE_PAGE
        assert amplification(figures) > 400

    def test_collapsing_after_the_child_has_gone_does_not(self, subject):
        subject.fill_huge(4)
        subject.fork()
        subject("write_huge", 4)
        subject("kill_child")
        subject("collapse", 4)
        figures = subject.figures()
        assert (figures["collapses"], figures["collapse_bytes"]) == (4, 0)

    def test_fork_time_is_the_processs_own(self, subject):
        # So large that the steps around the fork, which only the process's clock sees, are small.
        subject.fill(2 * FORKED_PAGES)
        own = []
        for _ in range(15):
            own.append(subject.fork())
            subject("kill_child")
        forks = subject.events("fork")
        assert len(forks) == 15
        # On a busy host the process often loses its CPU between the fork's end and its own clock.
        quickest = sorted(zip(own, (fork["ns"] for fork in forks)))[:3]
        ratio = median(probed_ns / own_ns for own_ns, probed_ns in quickest)
        print(f"fork time is {ratio:.3f} of the process's own")
        assert ratio == pytest.approx(1, rel=0.2)
        for fork in forks:
            assert 0 < fork["copy_ns"] + fork["reclaim_ns"] + fork["off_cpu_ns"] <= fork["ns"]
            assert fork["page_table_bytes"] >= 2 * FORKED_PAGES * 8
        figures = subject.figures()
        assert figures["fork"]["ns"] == sum(f["ns"] for f in forks)
        bounds = [step * 10 ** decade for decade in range(8) for step in (1000, 2500, 5000)]
        places = [sum(fork["ns"] > bound for bound in bounds) for fork in forks]
        assert figures["fork"]["buckets"] == [places.count(place) for place in range(25)]

    @pytest.fixture
    def control(self, machine, watcher):
        watched = Watched(machine, watcher)
        yield watched
        watched.process.kill()
        watcher("remove", watched.target)

    @staticmethod
    def quickest_forks(*subjects):
        """For each, the least time in the copy, and the least on the CPU for the rest of the fork.
        They take turns, so that a busy spell slows them alike."""
        for subject in subjects:
            subject("pin")
        forks = {subject: [] for subject in subjects}
        for subject in subjects * 15:
            subject.fork()
            subject("kill_child")
            forks[subject] += subject.events("fork")
        quickest = [(min(fork["copy_ns"] for fork in own),
                     min(fork["ns"] - fork["off_cpu_ns"] - fork["copy_ns"] for fork in own))
                    for own in forks.values()]
        print("copy and rest:", quickest)
        return quickest

    def test_copy_time_grows_with_the_page_tables(self, control, subject):
        control.fill(FORKED_PAGES // 32)
        subject.fill(FORKED_PAGES)
        (small, _), (large, rest) = self.quickest_forks(control, subject)
        assert large > 3 * small
        assert large > 2 * rest

    def test_copy_time_stays_small_when_descriptors_slow_the_fork(self, control, subject):
        subject("open", self.DESCRIPTORS)
        (plain_copy, plain_rest), (copy, rest) = self.quickest_forks(control, subject)
        if subject.sees_calls():
            assert rest > 1.5 * plain_rest
            assert copy - plain_copy < (rest - plain_rest) / 2
        else:
            assert copy < 1.5 * plain_copy

    def test_threads_and_spawns_are_not_forks(self, subject):
        subject("spawn")
        assert subject.figures()["fork"]["count"] == 0
        assert subject.events("fork", "exit") == []

    def test_a_killed_child_is_reported_with_what_it_cost(self, subject):
        subject.fill(1000)
        subject.fork()
        subject("write", 1000)
        subject("kill_child")
        fork, end = subject.events("fork", "exit")
        assert fork["child"] == end["child"] == subject("child")
        assert end["status"] == signal.SIGKILL
        assert 1000 <= end["cow_faults"] - fork["cow_faults"] <= 1000 + OWN_PAGES

    def test_a_failed_fork_is_reported_with_its_errno(self, subject):
        subject("forbid_forks")
        assert subject.fork() == -errno.EAGAIN
        forks = [(fork["child"], fork["error"]) for fork in subject.events("fork", "exit")]
        assert forks == ([(0, errno.EAGAIN)] if subject.sees_calls() else [])

    def test_sync_time_is_the_processs_own(self, subject, folder):
        ratios = []
        for _ in range(15):
            before = subject.figures()["sync_rdb"]["ns"]
            own = subject("fsync", 1, f"{folder}/temp-1.rdb")
            subject.await_loop()  # Without a probe on its return, a sync ends at the next sleep.
            ratios.append((subject.figures()["sync_rdb"]["ns"] - before) / own)
        print(f"sync time is {median(ratios):.3f} of the process's own")
        # Under emulation, much of a sync is work before its first sleep.
        assert (0.8 if subject.sees_calls() else 0) < median(ratios) < 1.2
        figures = subject.figures()
        assert figures["sync_rdb"]["count"] == 15
        assert figures["sync_in_flight_ns"] == 0

    def test_syncs_are_counted_exactly_by_kind_of_file(self, subject, folder):
        subject("fdatasync", 3, f"{folder}/appendonly.aof.1.incr.aof")
        subject("fsync", 1, f"{folder}/appendonly.aof.1.base.rdb")
        subject("fsync", 1, f"{folder}/temp-appendonly.aof.manifest")
        subject("await_range", 2, f"{folder}/a.rdb")
        subject("start_range", 2, f"{folder}/a.rdb")
        subject("fsync", 1, f"{folder}/rdb")
        subject.await_loop()
        figures = subject.figures()
        assert [figures[f"sync_{kind}"]["count"] for kind in ("aof", "rdb", "other")] == [5, 2, 1]

    def test_syncs_of_threads_and_children_count(self, subject, folder):
        subject("fsync_in_thread", 2, f"{folder}/a.aof")
        subject.fork("fsync_in_child", 3, f"{folder}/a.rdb")
        subject("release_child")
        figures = subject.figures()
        assert (figures["sync_aof"]["count"], figures["sync_rdb"]["count"]) == (2, 3)
        assert [end["status"] for end in subject.events("exit")] == [7 << 8]

    def test_a_sync_that_no_probe_sees_begin_is_timed_while_it_sleeps(self, subject, folder):
        own = subject("fsync_directly", 5, f"{folder}/a.rdb")
        subject.await_loop()
        figures = subject.figures()
        assert figures["sync_rdb"]["count"] == 5
        assert 0 < figures["sync_rdb"]["ns"] <= own
        assert figures["sync_in_flight_ns"] == 0

    def test_a_long_turn_is_a_stall_whose_parts_add_up(self, subject):
        own, stalls = subject.turn("sleep", 200)
        stall = max(stalls, key=lambda it: it["blocked_ns"])
        parts = ("running_ns", "cpu_wait_ns", "blocked_ns", "stopped_ns", "stolen_ns")
        assert sum(stall[part] for part in parts) == stall["ns"]
        assert 0.9 * 200e6 <= stall["blocked_ns"] <= own
        sample = max(stall["samples"], key=lambda it: it["ns"] * it["blocked"])
        assert "do_nanosleep" in sample["kernel"]

    def test_work_in_short_slices_is_no_stall(self, subject):
        _, stalls = subject.turn("slices", 300)
        assert sum(stall["running_ns"] for stall in stalls) < 100e6
        _, stalls = subject.turn("spin", 300)
        assert max(stall["ns"] for stall in stalls) > 250e6

    def test_another_threads_loop_stalls_too(self, subject):
        subject.await_loop()
        subject("stall_in_thread", 2, 50)
        assert len([stall for stall in subject.events("stall") if not stall["on_command_thread"]
                    and stall["blocked_ns"] > 40e6]) == 2

    def test_the_wait_for_a_cpu_is_the_schedulers_own(self, machine, subject):
        def scheduler_ns():
            return int(machine.run(f"cat /proc/{subject.process.pid}/schedstat").split()[1])

        rival = Subject(machine)
        for process in (subject, rival):
            process("pin")
        before = scheduler_ns()
        rival.begin("spin", 600_000)
        try:
            inside, stalls = subject.turn("contend", 150)
        finally:
            rival.process.kill()
        around = scheduler_ns() - before
        waited = sum(stall["cpu_wait_ns"] for stall in stalls)
        assert 0.9 * inside < waited < 1.2 * around

    def test_another_process_moves_nothing(self, machine, subject, folder):
        def settled():
            figures = subject.figures()
            figures.pop("turn_started_ns", None)
            return figures

        before = settled()
        other = Subject(machine)
        for command in ("map_huge 2", "write_huge 2", "fork", "write 1024", "collapse 2",
                        f"fsync 1 {folder}/a.rdb", "kill_child"):
            other(command)
        other.process.kill()
        assert settled() == before
        assert subject.events("fork", "exit") == []

    def test_a_target_keeps_its_counts_across_processes(self, machine, watcher, subject):
        subject.fork()
        successor = Subject(machine)
        assert watcher("watch", subject.target, successor.process.pid) is None
        another = watcher("add")
        assert "already" in watcher("watch", another, successor.process.pid)
        watcher("remove", another)
        for process in (subject, successor):
            process("fork")
        assert subject.figures()["fork"]["count"] == 2
        watcher("unwatch", subject.target)
        successor("fork")
        successor.process.kill()
        assert subject.figures()["fork"]["count"] == 2

    def test_children_of_a_server_that_died_are_seen_to_end(self, subject):
        subject.fork()
        subject.process.kill()
        (end,) = wait_until(lambda: subject.events("exit"), "the child to end")
        assert end["status"] == signal.SIGKILL
