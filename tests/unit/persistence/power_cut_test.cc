// One script of appends, rewrites and saves is cut off at every step that touches the disk, and
// made to fail at every such step. Each disk that this can leave is then started from.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>

#include "server/formats/aof/manifest.h"
#include "tests/unit/support/stored_server.h"

namespace cowbell {
namespace {

using Survives = FakeDisk::Survives;

// What a disk has to give back: at least `least` writes.
using Promises = std::map<FakeDisk::Image, size_t>;

// Each write appends its own number to one string, so a gap, a repeat or half a transaction shows.
std::string numbers_below(size_t count) {
  std::string text;
  for (size_t number = 0; number < count; ++number) text += fmt::format("{:03}", number);
  return text;
}

class CutScript {
 public:
  CutScript(const std::string& directives, Promises& promises)
      : server_({}, directives), promises_(promises) {}

  // Steps from `first` up to `end` fail with `code`. Power is cut at the steps that `cuts` picks.
  size_t run(size_t first, size_t end, int code, const std::function<bool(size_t)>& cuts) {
    server_.disk.before_step = [&](std::string_view /*action*/, const std::string& /*path*/) {
      if (cuts(steps_)) cut();
      const size_t step = steps_++;
      if (step >= first && step < end) healthy_ = false;
      return step >= first && step < end ? code : 0;
    };
    if (server_.start()) {
      play();
      if (!healthy_) recover();
    }
    server_.disk.before_step = nullptr;
    cut();
    return steps_;
  }

 private:
  struct Waiting {
    uint64_t position;
    size_t count;
  };

  void play() {
    write_for(2);
    for (const char* command : {"BGREWRITEAOF", "BGSAVE", "BGREWRITEAOF"}) {
      write();
      server_.run({command});
      write_for(2, false);
      write_for(2);
      note_save();
    }
    server_.run({"SAVE"});
    note_save();
    write_for(12);
  }

  // Writes must resume unaided.
  void recover() {
    server_.disk.before_step = nullptr;
    server_.pass_seconds(8);
    const size_t before = written_;
    write_for(1);
    EXPECT_GT(written_, before);
    EXPECT_TRUE(server_.may_reply());
    server_.pass_seconds(1);
    collect();
    note_save();
    healthy_ = true;
  }

  void write() {
    if (server_.run({"PING"}) != "+PONG\r\n") return;
    server_.run({"MULTI"});
    for (int half = 0; half < 2; ++half) {
      server_.run({"APPEND", "numbers", fmt::format("{:03}", written_++)});
    }
    EXPECT_TRUE(server_.run({"EXEC"}).starts_with("*2"));
    waiting_.push_back({server_.client.log_position, written_});
  }

  void write_for(int ticks, bool children_end = true) {
    for (; ticks > 0; --ticks) {
      write();
      children_end ? server_.work_on_all() : server_.work_on_disk();
      collect();
      server_.tick();
    }
  }

  void collect() {
    const uint64_t position = server_.engine().status().write_log.acknowledged;
    for (; !waiting_.empty() && waiting_.front().position <= position; waiting_.pop_front()) {
      acknowledged_[server_.clock.monotonic_ms()] = waiting_.front().count;
    }
  }

  void note_save() {
    saved_ = std::max(saved_, written_ - std::stoul(server_.info("rdb_changes_since_last_save")));
  }

  size_t promised(Survives survives) const {
    const PersistenceSettings& settings = server_.settings.persistence;
    if (!settings.appendonly) return saved_;
    int64_t by_ms = server_.clock.monotonic_ms();
    if (survives != Survives::kEverything && settings.appendfsync != AppendFsync::kAlways) {
      if (!healthy_ || settings.appendfsync == AppendFsync::kNo) return 0;
      by_ms -= 1000;
    }
    const auto later = acknowledged_.upper_bound(by_ms);
    return later == acknowledged_.begin() ? 0 : std::prev(later)->second;
  }

  void cut() {
    collect();
    for (const Survives survives : {Survives::kOnlySynced, Survives::kEverything, Survives::kNames,
                                    Survives::kSizes, Survives::kSome, Survives::kSome}) {
      size_t& least = promises_[server_.disk.after_cut(survives, ++seed_)];
      least = std::max(least, promised(survives));
    }
  }

  StoredServer server_;
  Promises& promises_;
  size_t steps_ = 0;
  uint64_t seed_ = 0;
  bool healthy_ = true;
  size_t written_ = 0;
  size_t saved_ = 0;
  std::deque<Waiting> waiting_;
  std::map<int64_t, size_t> acknowledged_;  // By time.
};

std::string describe_disk(const FakeDisk::Image& image) {
  std::string text;
  for (const auto& [path, bytes] : image) {
    text += fmt::format("{} ({})\n{}", path, bytes.size(),
                        path.find("manifest") != std::string::npos ? bytes : "");
  }
  return text;
}

void expect_tidy(FakeDisk::Image image) {
  const std::string folder = "/data/appendonlydir/";
  if (const auto text = image.extract(folder + "appendonly.aof.manifest")) {
    const aof::Manifest manifest = aof::Manifest::parse(text.mapped()).value();
    EXPECT_TRUE(manifest.history.empty());
    for (const std::string& name : manifest.live_names()) image.erase(folder + name);
  }
  std::erase_if(image, [&](const auto& file) {
    return file.first == folder || file.first == "/data/dump.rdb" ||
           file.first == folder + "appendonly.aof.ledger" ||
           file.first.find(".dropped-at-") != std::string::npos;
  });
  EXPECT_EQ(describe_disk(image), "");
}

// Power may be cut again during each start: those disks are added to `again`.
void expect_kept(const std::string& directives, const Promises& promises,
                 Promises* again = nullptr) {
  for (const auto& promise : promises) {
    SCOPED_TRACE(describe_disk(promise.first));
    StoredServer server(promise.first, directives);
    server.disk.before_step = [&](std::string_view /*action*/, const std::string& /*path*/) {
      if (again != nullptr) {
        size_t& least = (*again)[server.disk.after_cut(Survives::kSome, again->size())];
        least = std::max(least, promise.second);
      }
      return 0;
    };
    const Status started = server.start();
    ASSERT_TRUE(started) << started.error().message;
    const size_t count = std::stoul(server.run({"STRLEN", "numbers"}).substr(1)) / 3;
    ASSERT_GE(count, promise.second);
    ASSERT_EQ(count % 2, 0);
    ASSERT_EQ(server.run({"GETRANGE", "numbers", "0", "-1"}),
              fmt::format("${}\r\n{}\r\n", 3 * count, numbers_below(count)));
    expect_tidy(server.disk.contents());
    if (testing::Test::HasFailure()) return;
  }
}

class PowerCut : public testing::TestWithParam<const char*> {};

TEST_P(PowerCut, AtEveryStepAndAgainDuringTheRestart) {
  Promises promises;
  const size_t steps = CutScript(GetParam(), promises).run(0, 0, 0, [](size_t) { return true; });
  EXPECT_GT(steps, 10);
  Promises again;
  expect_kept(GetParam(), promises, &again);
  expect_kept(GetParam(), again);
  RecordProperty("steps", std::to_string(steps));
  RecordProperty("disks", std::to_string(promises.size() + again.size()));
}

TEST_P(PowerCut, AfterAFailureAtEveryStep) {
  Promises promises;
  const size_t steps = CutScript(GetParam(), promises).run(0, 0, 0, [](size_t) { return false; });
  Promises kept;
  // One step fails with EIO, or the disk is full for a run of them.
  for (const auto& fault : {std::pair(EIO, 1), std::pair(ENOSPC, 6)}) {
    for (size_t first = 0; first < steps && !HasFailure(); ++first) {
      SCOPED_TRACE(fmt::format("errno {} at step {}", fault.first, first));
      const size_t end = first + fault.second;
      promises.clear();
      CutScript(GetParam(), promises).run(first, end, fault.first, [&](size_t step) {
        return step == end || step == end + 4 + first % 16;
      });
      // Many runs leave the same disks.
      std::erase_if(promises, [&](const auto& promise) {
        return kept.contains(promise.first) && kept[promise.first] >= promise.second;
      });
      expect_kept(GetParam(), promises);
      for (const auto& [image, least] : promises) kept[image] = least;
    }
  }
  RecordProperty("disks", std::to_string(kept.size()));
}

INSTANTIATE_TEST_SUITE_P(Modes, PowerCut,
                         testing::Values("appendonly yes\nappendfsync always",
                                         "appendonly yes\naof-use-rdb-preamble no",
                                         "appendonly no"));

TEST(PowerCutWhileUpgrading, ASingleFileAofSurvives) {
  const std::string log = "*3\r\n$3\r\nSET\r\n$7\r\nnumbers\r\n$6\r\n000001\r\n";
  Promises again;
  expect_kept("appendonly yes", {{{{"/data/appendonly.aof", log + "*3\r\n$3\r\nSE"}}, 2}}, &again);
  EXPECT_GT(again.size(), 5);
  expect_kept("appendonly yes", again);
}

}  // namespace
}  // namespace cowbell
