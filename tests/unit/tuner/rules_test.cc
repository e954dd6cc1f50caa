#include "agent/tuner/collapser.h"
#include "agent/tuner/heap_split.h"
#include "tests/unit/tuner/world.h"

namespace cowbell::agent {
namespace {

using testing::HasSubstr;

class Rules : public TunerWorld {
 public:
  // Each piece of advice as "knob=value", from a new agent.
  std::string advised() {
    start_agent(TuneMode::kAdvise);
    pass_windows(4);
    std::string all;
    for (const Advice& advice : report.advice) {
      EXPECT_FALSE(advice.proposal.evidence.empty() || advice.proposal.gain.empty());
      EXPECT_TRUE(advice.knob->scope == KnobScope::kAdviceOnly ||
                  advice.knob->accepts(advice.proposal.to));
      all += (all.empty() ? "" : " ") + std::string(advice.knob->name) + "=" + advice.proposal.to;
    }
    return all;
  }
  void set_thp(const std::string& mode) {
    put(std::string(kThp) + "enabled", "[" + mode + "]\n");
    host.thp.mode = host.thp.huge_page_mode = mode;
  }
  SaveRecord& add_save() {
    return saves.emplace_back(
        SaveRecord{clock.unix_ms(), SaveKind::kRdb, SaveOutcome::kOk, "", true, 10});
  }
};

TEST_F(Rules, AHealthyServerGetsNoChecklist) {
  set_thp("always");
  EXPECT_EQ(advised(), "");
}

TEST_F(Rules, LeadFromThpAlwaysToACollapsedHeap) {
  set_thp("always");
  now.status.thp_enabled = false;
  info["latest_fork_usec"] = "41000";
  EXPECT_EQ(advised(), "thp-enabled=madvise collapse=on");
  EXPECT_THAT(advice_on("thp-enabled")->proposal.evidence, HasSubstr("1024 MiB heap took 41.0 ms"));
  EXPECT_EQ(advice_on("thp-enabled")->command,
            "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled");
  EXPECT_THAT(advice_on("collapse")->obstacle, HasSubstr("set madvise, then restart"));

  set_thp("madvise");
  put("/proc/" + std::to_string(getpid()) + "/cgroup", "0::/system.slice/redis-server.service\n");
  EXPECT_EQ(advised(), "restart=restarted collapse=on");
  EXPECT_EQ(advice_on("restart")->command, "systemctl restart redis-server.service");

  now.status.thp_enabled = true;
  EXPECT_EQ(advised(), "collapse=on");
  now.process = nullptr;
  EXPECT_EQ(advised(), "");
}

TEST_F(Rules, NeverIsRightOnlyWhereAWriteCopiesAHugePage) {
  set_thp("never");
  info["latest_fork_usec"] = "41000";
  EXPECT_EQ(advised(), "thp-enabled=madvise collapse=on");
  EXPECT_EQ(advice_on("collapse")->obstacle, "THP is set to never");
  host.kernel = {4, 19};
  host.can_collapse = false;
  EXPECT_EQ(advised(), "collapse=on");
  set_thp("always");
  now.thp = ThpVerdict::judge(host, now.status, false);
  EXPECT_EQ(advised(), "thp-enabled=never collapse=on");
}

TEST_F(Rules, CompactionStalls) {
  add_stalls(StallCause::kReclaim);
  EXPECT_EQ(advised(), "");
  set_thp("always");
  put(std::string(kThp) + "defrag", "[always] defer\n");
  EXPECT_EQ(advised(), "thp-enabled=madvise thp-defrag=defer");
  clock.advance_seconds(3600);
  EXPECT_EQ(advised(), "");
}

TEST_F(Rules, AmplifiedSaves) {
  put(std::string(kThp) + "khugepaged/max_ptes_shared", "511\n");
  add_save().amplification = 1.01;
  EXPECT_EQ(advised(), "");
  add_save().amplification = 480;
  EXPECT_EQ(advised(), "max-ptes-shared=256");
}

TEST_F(Rules, StrictOvercommit) {
  put("/proc/sys/vm/overcommit_memory", "2\n");
  put("/proc/meminfo", "CommitLimit: 4000000 kB\nCommitted_AS: 2000000 kB\n");
  EXPECT_EQ(advised(), "");
  put("/proc/meminfo", "CommitLimit: 4000000 kB\nCommitted_AS: 3500000 kB\n");
  EXPECT_EQ(advised(), "overcommit-memory=1");
  EXPECT_EQ(advice_on("overcommit-memory")->command, "sysctl -w vm.overcommit_memory=1");
}

TEST_F(Rules, DiskStalls) {
  add_stalls(StallCause::kDisk);
  EXPECT_EQ(advised(), "");
  add_save();
  add_stalls(StallCause::kDisk);
  EXPECT_EQ(advised(), "dirty-background=67108864");
  put("/proc/sys/vm/dirty_background_bytes", "16777216\n");
  put("/proc/sys/vm/dirty_bytes", "33554432\n");
  config["rdb-save-incremental-fsync"] = config["aof-rewrite-incremental-fsync"] = "no";
  config["appendfsync"] = "always";
  info["aof_enabled"] = "1";
  EXPECT_EQ(
      advised(),
      "collapse=on dirty-limit=536870912 rdb-save-incremental-fsync=yes appendfsync=everysec");
}

TEST_F(Rules, SlowFrees) {
  for (const char* name : {"DEL", "del", "DEL", "FLUSHALL", "SET", "RENAME", "SET"}) {
    slow_commands.push_back({0, clock.unix_ms() / 1000, 50'000, name});
  }
  EXPECT_EQ(advised(), "lazyfree-lazy-server-del=yes lazyfree-lazy-user-del=yes");
}

TEST_F(Rules, SlowFreesWithTheSlowLogOff) {
  add_stalls(StallCause::kSlowCommand);
  EXPECT_EQ(advised(), "");
  for (StallRecord& stall : stalls) stall.command = "DEL";
  EXPECT_EQ(advised(), "lazyfree-lazy-user-del=yes");
}

TEST_F(Rules, SamplesAreRaisedOnlyWithCpuToSpare) {
  info["maxmemory_policy"] = "allkeys-lru";
  rates["evicted_keys"] = rates["keyspace_misses"] = 1000;
  rates["keyspace_hits"] = 4000;
  EXPECT_EQ(advised(), "maxmemory-samples=10");
  rates["used_cpu_user"] = 0.9;
  EXPECT_EQ(advised(), "");
}

TEST_F(Rules, TheAdaptivePolicyIsAdvisedOnlyWhereItMissesLess) {
  config["maxmemory-policy"] = info["maxmemory_policy"] = "volatile-lru";
  info["forecast_miss_ratio"] = "0.5=0.5,1=0.4,2=0.3,4=0.2";
  info["forecast_reads"] = "100000";
  info["forecast_adaptive_miss_ratio"] = "0.39";
  EXPECT_EQ(advised(), "");
  info["forecast_adaptive_miss_ratio"] = "0.3";
  EXPECT_EQ(advised(), "maxmemory-policy=volatile-adaptive");
  EXPECT_THAT(advice_on("maxmemory-policy")->proposal.gain, HasSubstr("25% fewer misses"));
}

TEST_F(Rules, WhatCanLoseDataIsOnlyAdvised) {
  now.status.anonymous_bytes = 1 << 20;
  config["save"] = "60 10000";
  config["maxmemory"] = "0";
  config["maxmemory-policy"] = info["maxmemory_policy"] = "noeviction";
  config["repl-backlog-size"] = "1048576";
  config["client-output-buffer-limit"] = "slave 268435456 67108864 60";
  for (int save = 0; save < 3; ++save) {
    add_save().duration_seconds = 50;
    clock.advance_seconds(110);
  }
  info["used_memory"] = std::to_string(1000 << 20);
  now.forecast = {.extra_memory_bytes = 1000 << 20, .fits = false};
  now.headroom.host_bytes = 200 << 20;
  now.sync_loop = SyncLoop{3, 60, 1e6, 64 << 20, 512 << 20};
  each_second = [this] { info["errorstat_OOM"] = "count=" + std::to_string(clock.monotonic_ms()); };
  EXPECT_EQ(advised(),
            "save=540 1 maxmemory=540mb maxmemory-policy=allkeys-lru repl-backlog-size=67108864 "
            "client-output-buffer-limit=replica 536870912 0 0");
  EXPECT_THAT(advice_on("save")->command, testing::EndsWith("CONFIG SET save '540 1'"));
  for (const Advice& advice : report.advice) {
    EXPECT_FALSE(parse_knobs({std::string(advice.knob->name)}));
    EXPECT_FALSE(LiveKnobValues(root, {}).write(*advice.knob, now.name, advice.proposal.to));
  }
}

TEST(ServerCommand, IsQuotedAndHoldsNoPassword) {
  const Endpoint endpoint{Endpoint::Transport::kUnix, "/run/it's here", 0, "a;b", "secret"};
  EXPECT_EQ(server_command(endpoint, *find_knob("hz"), "50"),
            R"(redis-cli -s '/run/it'\''s here' --user 'a;b' --askpass CONFIG SET hz 50)");
}

class Collapsing : public TunerWorld {
 public:
  struct Pages : HeapPages {
    Result<std::vector<uint64_t>> ranges() override { return std::vector<uint64_t>{0, 1, 2, 3}; }
    uint64_t own_bytes(uint64_t range) override { return own_pages.at(range) * 4096; }
    bool has_child() override { return child; }
    int64_t headroom_bytes() override { return headroom; }
    int collapse(uint64_t range, size_t /*count*/) override {
      tried.push_back(range);
      return on_collapse(range);
    }
    int split(uint64_t range) override {
      if (!child) were_split.push_back(range);
      return on_split(range);
    }

    std::array<uint64_t, 4> own_pages{512, 495, 480, 512};
    bool child = false;
    int64_t headroom = int64_t{8} << 30;
    std::function<int(uint64_t)> on_collapse = [](uint64_t) { return 0; };
    std::function<int(uint64_t)> on_split = on_collapse;
    std::vector<uint64_t> tried;
    std::vector<uint64_t> were_split;
  };

  // The ranges that were tried in that time.
  std::vector<uint64_t> run_for(int seconds) {
    for (const int64_t end = clock.monotonic_ms() + 1000 * seconds; clock.monotonic_ms() < end;) {
      clock.advance_us(collapser.step(*state()) + 1);
    }
    return std::exchange(pages->tried, {});
  }
  void fork() { info["total_forks"] = std::to_string(++forks); }

  int forks = 0;
  Pages* pages = new Pages;
  Collapser collapser{std::unique_ptr<HeapPages>(pages), clock, false};
};

using Ranges = std::vector<uint64_t>;

TEST_F(Collapsing, TakesNearlyFullRangesAfterEachFork) {
  EXPECT_EQ(run_for(2), (Ranges{0, 1, 3}));
  EXPECT_TRUE(collapser.status().ready);
  EXPECT_EQ(collapser.status().huge_bytes, 6 << 20);
  fork();
  EXPECT_EQ(run_for(2), (Ranges{0, 1, 3}));
  pages->own_pages[2] = 512;
  EXPECT_EQ(run_for(60), (Ranges{0, 1, 2, 3}));
  EXPECT_EQ(collapser.status().rebuilds, 2);
}

TEST_F(Collapsing, RestsTwiceAsLongAsItWorksUpToALimit) {
  pages->on_collapse = [&](uint64_t range) {
    clock.advance_ms(range == 0 ? 3 : 40);
    return 0;
  };
  collapser.step(*state());
  EXPECT_EQ(collapser.step(*state()), 6000);
  EXPECT_EQ(collapser.step(*state()), 8000);
}

TEST_F(Collapsing, StopsAtTheNextRangeWhenAChildAppears) {
  pages->on_collapse = [&](uint64_t) {
    pages->child = forks == 0;
    return 0;
  };
  EXPECT_EQ(run_for(5), (Ranges{0}));
  EXPECT_FALSE(collapser.status().ready);
  fork();
  pages->child = false;
  EXPECT_EQ(run_for(1), (Ranges{0, 1, 3}));
}

TEST_F(Collapsing, RetriesOnlyPassingErrorsAndNotForEver) {
  int busy = 2;
  pages->on_collapse = [&](uint64_t range) {
    return range == 0 ? (busy-- > 0 ? EAGAIN : 0) : range == 1 ? EINVAL : ENOMEM;
  };
  EXPECT_EQ(run_for(5), (Ranges{0, 1, 3, 0, 3, 0, 3, 3, 3, 3}));
  EXPECT_EQ(collapser.status().failed_bytes, 4 << 20);
}

TEST_F(Collapsing, TakesNeighboursInOneCallAndFindsTheOneThatFails) {
  struct Neighbours final : Pages {
    Result<Ranges> ranges() override { return anonymous_ranges("0-1800000 rw-p 0 00:00 0"); }
    uint64_t own_bytes(uint64_t range) override {
      return range == 6 * kHugePageBytes ? 0 : kHugePageBytes;
    }
    int collapse(uint64_t first, size_t count) override {
      first /= kHugePageBytes;
      calls += std::to_string(first) + "+" + std::to_string(count) + " ";
      return first <= 8 && 8 < first + count ? EINVAL : 0;
    }
    std::string calls;
  };
  auto* heap = new Neighbours;
  Collapser other(std::unique_ptr<HeapPages>(heap), clock, false);
  for (int step = 0; step < 20; ++step) other.step(*state());
  EXPECT_EQ(heap->calls, "0+4 4+2 7+4 7+1 8+1 9+1 10+1 11+1 ");
  EXPECT_EQ(other.status().huge_bytes, 20 << 20);
  EXPECT_EQ(other.status().failed_bytes, 2 << 20);
}

TEST_F(Collapsing, NamesAMissingCapability) {
  pages->on_collapse = [](uint64_t) { return EPERM; };
  EXPECT_EQ(run_for(5), (Ranges{0}));
  EXPECT_THAT(collapser.status().obstacle, HasSubstr("CAP_SYS_NICE"));
}

TEST_F(Collapsing, RespectsNeverAndAnOptOut) {
  host.thp.huge_page_mode = "never";
  EXPECT_EQ(run_for(2), Ranges());
  host.thp.huge_page_mode = "madvise";
  now.status.thp_enabled = false;
  EXPECT_EQ(run_for(2), Ranges());
  EXPECT_THAT(collapser.status().obstacle, HasSubstr("opted out"));
}

TEST_F(Collapsing, CountsHiddenMemoryButAlwaysRebuilds) {
  now.activity = Activity{.changes = 30'000};
  pages->headroom = 500 << 20;
  EXPECT_EQ(run_for(2), Ranges());
  EXPECT_THAT(collapser.status().obstacle, HasSubstr("1040 MiB more"));
  host.kernel = {6, 15};
  EXPECT_EQ(run_for(6), (Ranges{0, 1, 3}));

  host.kernel = {6, 12};
  pages->own_pages[2] = 512;
  fork();
  EXPECT_EQ(run_for(2), (Ranges{0, 1, 3}));
  pages->headroom = 1 << 20;
  fork();
  EXPECT_EQ(run_for(2), Ranges());
}

TEST_F(Collapsing, RebuildsWhatAnEarlierAgentCollapsedEvenWithLittleHeadroom) {
  now.activity = Activity{.changes = 30'000};
  auto* same = new Pages;
  same->headroom = 500 << 20;
  Collapser resumed(std::unique_ptr<HeapPages>(same), clock, true);
  for (int step = 0; step < 10; ++step) resumed.step(*state());
  EXPECT_EQ(same->tried, (Ranges{0, 1, 3}));
}

TEST_F(Collapsing, EndsForGoodIfTheProcessSwells) {
  pages->on_collapse = [&](uint64_t) {
    *now.status.anonymous_bytes += 100 << 20;
    return 0;
  };
  run_for(2);
  EXPECT_EQ(collapser.status().harm, "a pass added 300 MiB to the process");
  fork();
  EXPECT_EQ(run_for(2), Ranges());
}

TEST_F(Collapsing, EndsForGoodIfEveryPassStallsTheServer) {
  pages->on_collapse = [&](uint64_t) {
    stalls.push_back({clock.unix_ms(), 0.3, StallCause::kUnknown});
    return 0;
  };
  for (int pass = 0; pass < 3; ++pass) {
    EXPECT_EQ(collapser.status().harm, "");
    fork();
    run_for(1);
  }
  EXPECT_THAT(collapser.status().harm, HasSubstr("three passes in a row"));
}

TEST_F(Collapsing, ASplitWaitsForEachChildAndRepeatsTheRangeThatAForkRaced) {
  pages->own_pages[2] = 0;
  pages->child = true;
  int waits = 0;
  pages->on_split = [&](uint64_t range) {
    pages->child = range == 1 && waits == 1;
    return 0;
  };
  EXPECT_TRUE(agent::split_heap(*pages, [&](int64_t) {
    waits += std::exchange(pages->child, false);
    return true;
  }));
  EXPECT_EQ(pages->were_split, (Ranges{0, 1, 1, 3}));

  pages->child = true;
  EXPECT_FALSE(agent::split_heap(*pages, [](int64_t) { return false; }));
}

TEST(AnonymousRanges, AreWholeAlignedAndPrivate) {
  EXPECT_EQ(anonymous_ranges("00100000-00700000 rw-p 00000000 00:00 0\n"
                             "00800000-00a00000 rw-p 00000000 00:00 0      [heap]\n"
                             "00a00000-00e00000 rw-p 00000000 08:01 77     /data/file\n"
                             "00e00000-01200000 rw-s 00000000 00:00 0\n"
                             "01200000-01600000 ---p 00000000 00:00 0\n"
                             "01600000-01a00000 rw-p 00000000 00:00 0      [stack]\n"
                             "10000000-700000000000 rw-p 00000000 00:00 0\n"),
            (Ranges{0x200000, 0x400000, 0x800000}));
}

}  // namespace
}  // namespace cowbell::agent
