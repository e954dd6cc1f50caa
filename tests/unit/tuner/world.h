#pragma once

// A host of fake /proc and /sys trees, with one server whose figures a test dictates.

#include <gmock/gmock.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <functional>

#include "agent/tuner/controller.h"
#include "agent/tuner/host_knobs.h"
#include "common/kernel.h"
#include "tests/unit/support/fake_clock.h"

namespace cowbell::agent {

struct Killed {};

class TunerWorld : public testing::Test, public Target, public KnobValues {
 public:
  static constexpr int kWindowSeconds = 2;
  static constexpr const char* kThp = "/sys/kernel/mm/transparent_hugepage/";

  TunerWorld() {
    root = testing::TempDir() + "cowbell-tuner-XXXXXX";
    EXPECT_NE(mkdtemp(root.data()), nullptr);
    for (const char* folder : {"/state", "/etc", "/var/lib"}) {
      std::filesystem::create_directories(root + folder);
    }
    put(std::string(kThp) + "enabled", "always [madvise] never\n");
    put(std::string(kThp) + "defrag", "always defer defer+madvise [madvise] never\n");
    put(std::string(kThp) + "khugepaged/max_ptes_shared", "256\n");
    put("/proc/sys/vm/overcommit_memory", "0\n");
    put("/proc/sys/vm/dirty_background_bytes", "0\n");
    put("/proc/sys/vm/dirty_background_ratio", "10\n");
    put("/proc/sys/vm/dirty_bytes", "0\n");
    put("/proc/sys/vm/dirty_ratio", "20\n");
    put("/proc/sys/kernel/random/boot_id", "first-boot\n");
    for (const Knob& knob : all_knobs()) {
      if (knob.scope == KnobScope::kServer) config[std::string(knob.name)] = knob.usual;
    }
    host.kernel = {6, 12};
    host.can_collapse = true;
    host.thp.mode = host.thp.huge_page_mode = "madvise";
    host.available_bytes = int64_t{16} << 30;
    now.name = endpoint_.name();
    now.availability = Availability::kUp;
    now.process = std::make_shared<Process>(*Process::open(root, getpid()));
    now.status.anonymous_bytes = 1 << 30;
  }
  ~TunerWorld() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  std::string host_value(std::string_view knob) const {
    return *read_host_knob(root, *find_knob(knob));
  }

  Endpoint endpoint() const override { return endpoint_; }
  std::shared_ptr<const TargetState> state() const override {
    auto state = std::make_shared<TargetState>(now);
    std::string text = "redis_version:7.0.15\n";
    for (const auto& [field, value] : info) text += field + ":" + value + "\n";
    for (const auto& [field, value] : counters) text += field + ":" + std::to_string(value) + "\n";
    if (now.availability != Availability::kDown) {
      state->poll = std::make_shared<ServerPoll>(ServerPoll{
          .monotonic_us = clock.monotonic_us(),
          .unix_ms = clock.unix_ms(),
          .info = Info::parse(text),
          .config = std::make_shared<ServerConfig>(hides_config ? ServerConfig() : config),
          .slow_commands = slow_commands});
    }
    state->host = std::make_shared<Host>(host);
    state->saves = std::make_shared<std::vector<SaveRecord>>(saves);
    state->stalls = std::make_shared<std::vector<StallRecord>>(stalls);
    return state;
  }

  Result<KnobValue> read(const Knob& knob, const std::string& target) override {
    maybe_die();
    if (knob.scope == KnobScope::kHost) return LiveKnobValues(root, {}).read(knob, target);
    return KnobValue{config[std::string(knob.name)], info["run_id"]};
  }
  Status write(const Knob& knob, const std::string& target, const std::string& value) override {
    maybe_die();
    if (refuses_writes) return fail("NOPERM");
    writes.push_back(std::string(knob.name) + "=" + value);
    if (knob.scope == KnobScope::kServer) {
      config[std::string(knob.name)] = value;
    } else {
      COWBELL_TRY(LiveKnobValues(root, {}).write(knob, target, value));
      if (value.ends_with('%')) put(std::string(knob.path) + "bytes", "0\n");  // As Linux does.
    }
    maybe_die();
    return times_out ? fail_errno("no reply", ETIMEDOUT) : Status();
  }

  Status remove_from_config_file(const Knob& knob, const std::string& /*target*/,
                                 const std::string& value) override {
    maybe_die();
    if (config_file[std::string(knob.name)] == value) config_file = config;
    return {};
  }
  Status split_heap(const std::string& /*target*/, const std::string& /*instance*/,
                    const std::function<bool(int64_t)>& /*rest*/) override {
    return {};
  }

  void start_agent(TuneMode mode, const std::string& allowed = "") {
    controller.emplace(
        TunerOptions{mode, *parse_knobs({allowed}), kWindowSeconds * 1000, root + "/state", root},
        [this] {
          return Targets{{std::shared_ptr<void>(), this}};
        },
        *this, clock);
    report = controller->tick();
  }
  void pass_second() {
    clock.advance_seconds(1);
    if (each_second) each_second();
    for (const auto& [field, rate] : rates) counters[field] += rate;
    report = controller->tick();
  }
  void pass_windows(int count) {
    for (int second = 0; second < count * kWindowSeconds; ++second) pass_second();
  }
  void add_stalls(StallCause cause) {
    stalls.insert(stalls.end(), 3, {clock.unix_ms(), 0.08, cause});
  }

  const Advice* advice_on(std::string_view knob) const {
    for (const Advice& advice : report.advice) {
      if (advice.knob->name == knob) return &advice;
    }
    return nullptr;
  }
  std::vector<std::string> history(const std::string& folder = "/state") const {
    Journal journal(root + folder);
    EXPECT_TRUE(journal.load());
    std::vector<std::string> lines;
    for (const Change& change : journal.changes()) {
      lines.push_back(std::string(change.knob->name) + " " + std::string(name_of(change.state)));
    }
    return lines;
  }

  std::string root;
  FakeClock clock;
  Host host;
  TargetState now;
  ServerConfig config;
  ServerConfig config_file;
  std::map<std::string, std::string> info{{"run_id", "first-run"}};
  std::map<std::string, double> counters;
  std::map<std::string, double> rates{{"total_commands_processed", 10'000}, {"used_cpu_user", 0.1}};
  std::vector<SaveRecord> saves;
  std::vector<StallRecord> stalls;
  std::vector<SlowCommand> slow_commands;
  std::function<void()> each_second;

  bool hides_config = false;
  bool refuses_writes = false;
  bool times_out = false;
  // The journal is written between these steps, so they cover every state that a kill can leave.
  int steps_to_live = -1;
  std::vector<std::string> writes;

  std::optional<Controller> controller;
  TuningReport report;

 private:
  void maybe_die() {
    if (steps_to_live-- == 0) throw Killed();
  }

  Endpoint endpoint_{.host = "127.0.0.1"};
};

}  // namespace cowbell::agent
