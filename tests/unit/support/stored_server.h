#pragma once

#include <gtest/gtest.h>

#include "common/log.h"
#include "server/app/engine.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/client.h"
#include "server/core/clients.h"
#include "server/core/dispatcher.h"
#include "server/core/host.h"
#include "server/features/persistence/spawner.h"
#include "tests/unit/support/fake_clock.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/manual_worker.h"

namespace cowbell {

// Does the child's work at the moment of the fork. Its end is seen when the watcher is run.
class InlineSpawner final : public Spawner, SnapshotRunner {
 public:
  int fork_errno = 0;
  bool children_hang = false;  // Until they are killed, without having done anything.
  int attempts = 0;

  Result<std::unique_ptr<Child>> spawn(ChildKind /*kind*/, std::span<const int> /*kept*/,
                                       const ChildJob& job) override {
    ++attempts;
    if (fork_errno != 0) return fail_errno("cannot fork", fork_errno);
    auto child = std::make_unique<InlineChild>();
    if (!children_hang) child->outcome = job(*this);
    return child;
  }

 private:
  struct InlineChild final : Child {
    int pid() const override { return 1; }
    ChildProgress progress() const override { return {}; }
    void kill() override { outcome = outcome.value_or(fail("killed")); }
    bool wait_for_end(int /*milliseconds*/) override { return outcome.has_value(); }
    Status reap() override { return *outcome; }

    std::optional<Status> outcome;
  };

  void report(uint64_t /*keys*/) override {}
};

// A whole server on a FakeDisk, whose threads run only when the test says so.
class StoredServer : Host {
 public:
  explicit StoredServer(const FakeDisk::Image& image, std::string_view directives,
                        const std::string& kernel_root = "/nonexistent")
      : disk(image) {
    log::set_level(log::Level::kNothing);
    EXPECT_TRUE(config.load_text(directives, "test.conf"));
    const Storage storage{disk, spawner, writer, syncer, file_worker, watcher};
    engine_.emplace(config, settings,
                    Environment{clock, *this, upkeep_, upkeep_, storage, 1, 2, kernel_root});
    engine_->clients().add(client);
  }
  ~StoredServer() override {
    disk.before_step = nullptr;
    engine_->clients().remove(client);
  }

  Status start() { return engine_->start(); }
  Engine& engine() { return *engine_; }

  // The reply, in RESP. It is empty if the command was postponed.
  std::string run(std::initializer_list<std::string_view> words) {
    engine_->dispatcher().submit(client, Arguments(words.begin(), words.size()));
    std::string reply(client.reply.buffer().view());
    client.reply.buffer().clear();
    return reply;
  }
  std::string info(const std::string& field) {
    const std::string text = run({"INFO"});
    const size_t found = text.find("\n" + field + ":");
    if (found == std::string::npos) return "absent";
    const size_t start = found + field.size() + 2;
    return text.substr(start, text.find('\r', start) - start);
  }
  bool may_reply() const { return engine_->status().write_log.acknowledged >= client.log_position; }

  void end_turn() { engine_->end_turn(); }
  void work(std::initializer_list<ManualWorker*> workers) {
    end_turn();
    for (ManualWorker* worker : workers) {
      worker->drain();
      end_turn();
    }
  }
  void work_on_disk() { work({&writer, &syncer, &file_worker}); }
  void work_on_all() { work({&writer, &watcher, &syncer, &file_worker, &writer}); }
  void tick() {
    clock.advance_ms(100);
    engine_->dispatcher().read_time();
    engine_->tick();
  }
  void pass_seconds(int seconds) {
    for (int ticks = 0; ticks < 10 * seconds; ++ticks) {
      tick();
      work_on_all();
    }
  }

  FakeClock clock;
  FakeDisk disk;
  InlineSpawner spawner;
  ManualWorker writer;
  ManualWorker syncer{clock};
  ManualWorker file_worker;
  ManualWorker watcher;
  Settings settings;
  Config config{settings};
  Client client;
  std::function<Result<Client*>(int64_t port, LinkPeer& peer)> network;
  std::map<int, std::function<void()>> watched;

 private:
  void serve_meanwhile() override {}
  void keep_alive() override {}
  void wake() override {}
  void announce_stopping(bool /*stopping*/) override {}
  bool is_supervised() const override { return false; }
  void stop() override {}
  void inspect_connections(int64_t /*hz*/) override {}
  void watch(int descriptor, std::function<void()> on_readable) override {
    watched[descriptor] = std::move(on_readable);
  }
  void unwatch(int descriptor) override { watched.erase(descriptor); }
  Result<Client*> dial(const std::string& /*host*/, int64_t port, LinkPeer& peer) override {
    return network ? network(port, peer) : fail("there is no network");
  }

  ManualWorker upkeep_;
  std::optional<Engine> engine_;
};

}  // namespace cowbell
