#include "tests/unit/simulation/node.h"

#include <fmt/core.h>

#include "server/features/persistence/persistence.h"

namespace cowbell {

struct Node::Asked {
  explicit Asked(Clients& all) : clients(all) { clients.add(client); }
  ~Asked() { clients.remove(client); }

  Clients& clients;
  Client client;
  size_t state = 0;
  std::function<void(std::string_view, size_t)> answered;
};

Node::Node(int number, Random& random, Network network)
    : port_(7000 + number),
      random_(random),
      network_(std::move(network)),
      saves_(random.below(3) != 0),
      always_(random.below(2) == 0),
      configured_aof_(random.below(2) == 0) {
  const auto pick = [&](const char* usual, const char* other) {
    return random.below(4) != 0 ? usual : other;
  };
  fixed_directives_ = fmt::format(
      "port {}\nsave {}\nappendfsync {}\nrdbcompression no\ndatabases 2\nkept-snapshots-max 1000\n"
      "repl-diskless-sync-delay 0\n",
      port_, saves_ ? pick("3600 1", "2 1") : "\"\"", always_ ? "always" : "everysec");
  fixed_directives_ += pick("", "aof-use-rdb-preamble no\n");
  fixed_directives_ += pick("", "repl-diskless-load swapdb\n");
  fixed_directives_ += pick("", "auto-aof-rewrite-min-size 500\n");
  fixed_directives_ += pick("", "recover-from-replicas yes\n");
  start({});
  model_.logs = configured_aof_;
}

void Node::start(const FakeDisk::Image& image) {
  std::string directives = fixed_directives_ + (configured_aof_ ? "appendonly yes\n" : "");
  if (configured_primary_ != 0)
    directives += fmt::format("replicaof host {}\n", configured_primary_);
  server_ = std::make_unique<StoredServer>(image, directives);
  server_->clock.advance_ms(elapsed_ms_);
  server_->network = [this](int64_t port, LinkPeer& peer) { return network_(*this, port, peer); };
  const Status started = server_->start();
  ASSERT_TRUE(started) << started.error().message;
  server_->disk.before_step = [this](std::string_view /*action*/, const std::string& /*path*/) {
    if (steps_to_crash_ && (*steps_to_crash_)-- == 0) crash();
    if (!steps_to_failure_ || (*steps_to_failure_)-- != 0) return 0;
    steps_to_failure_.reset();
    disk_has_failed_ = true;
    return EIO;
  };
}

std::string Node::read_data() {
  Client reader{.kind = Client::Kind::kLog};  // Which no state of the server turns away.
  server_->engine().dispatcher().submit(reader, std::array<std::string_view, 2>{"GET", "data"});
  const std::string reply(reader.reply.buffer().view());
  const size_t start = reply.find('\n') + 1;
  return reply.substr(start, reply.size() - std::min(reply.size(), start + 2));
}

bool Node::disk_holds(std::string_view name_part, const std::string& bytes) const {
  return std::ranges::any_of(server_->disk.contents(), [&](const auto& file) {
    return file.first.find(name_part) != std::string::npos &&
           file.second.find(bytes) != std::string::npos;
  });
}

void Node::ask(const std::vector<std::vector<std::string_view>>& commands,
               std::function<void(std::string_view, size_t)> answered) {
  const auto asked = std::make_shared<Asked>(server_->engine().clients());
  for (const auto& words : commands) {
    asked->client.reply.buffer().clear();
    if (!server_->engine().dispatcher().submit(asked->client, words)) return;
  }
  observe();
  asked->state = model_.now();
  asked->answered = std::move(answered);
  if (asked->answered) asked_.push_back(asked);
  observe();
}

void Node::observe(bool after_tick) {
  const std::string before = model_.data();
  const std::string found = read_data();
  EXPECT_TRUE(found.empty() || found.ends_with(';')) << port_ << " holds half a transaction";
  wrote_since_start_ |= found != before;
  const bool stores = server_->settings.persistence.appendonly || saves_;
  if (!found.starts_with(before) && stores && (saves_ || aof_changes_ == 0)) {
    EXPECT_TRUE(disk_holds("-replaced-", before)) << port_ << " did not keep " << before;
  }
  model_.observe(found);

  // The stream arrives by the network, so what changes a replica in a tick is a full sync.
  if (found != before && is_replica() && after_tick) synced_state_ = model_.now();
  if (synced_state_ && link_is_up()) {
    model_.logged(*synced_state_);
    if (saves_) model_.saved(*synced_state_);
    synced_state_.reset();
  }

  std::erase_if(asked_, [this](const std::shared_ptr<Asked>& asked) {
    const Client& client = asked->client;
    if (client.reply.buffer().empty() ||
        server_->engine().status().write_log.acknowledged < client.log_position) {
      return false;
    }
    asked->answered(client.reply.buffer().view(), asked->state);
    return true;
  });
}

void Node::write(const std::string& token) {
  ask({{"MULTI"}, {"APPEND", "data", token}, {"APPEND", "data", ";"}, {"EXEC"}},
      [this, logged = model_.logs ? aof_changes_ : -1](std::string_view reply, size_t state) {
        // Turning the AOF off lets the replies go that were waiting for it.
        if (reply.starts_with("*2") && logged == aof_changes_)
          model_.acknowledged(state, elapsed_ms_, always_);
      });
}

void Node::set_aof(bool on) {
  const std::vector<std::string_view> set{"CONFIG", "SET", "appendonly", on ? "yes" : "no"};
  if (on == server_->settings.persistence.appendonly) return;
  const int change = ++aof_changes_;
  if (!on) model_.stop_logging();
  const auto answered = [this, on, change](std::string_view reply, size_t state) {
    if (!on || change != aof_changes_ || !reply.ends_with("+OK\r\n")) return;
    model_.logs = true;
    model_.logged(state);
  };
  random_.below(4) == 0 ? ask({{"MULTI"}, set, {"EXEC"}}, answered) : ask({set}, answered);
}

void Node::rewrite_config() {
  if (model_.logs == server_->settings.persistence.appendonly) configured_aof_ = model_.logs;
  configured_primary_ = static_cast<int>(server_->settings.replication.replicaof.port);
}

void Node::save(const char* command) {
  // Beside an AOF a snapshot promises nothing more.
  ask({{command}}, [this, logs = server_->settings.persistence.appendonly](std::string_view reply,
                                                                           size_t state) {
    if (reply == "+OK\r\n" && !logs) model_.saved(state);
  });
}

void Node::restore(const std::string& snapshot, const std::string& holds) {
  const std::string name = holds + "rdb";
  if (!server_->disk.write_whole("/data/" + name, snapshot)) return;
  ask({{"SNAPSHOT", "RESTORE", name}}, [this, holds](std::string_view reply, size_t /*state*/) {
    if (reply != "+OK\r\n") return;
    EXPECT_EQ(model_.data(), holds);
    model_.logged(model_.now());
    if (saves_) model_.saved(model_.now());
  });
}

void Node::follow(const Node* primary) {
  const std::string port = primary != nullptr ? std::to_string(primary->port()) : "one";
  ask({{"REPLICAOF", primary != nullptr ? "host" : "no", port}});
}

void Node::limit_disk(std::optional<uint64_t> room) {
  server_->disk.capacity = room ? server_->disk.used() + *room : uint64_t{1} << 40;
  if (!room) steps_to_failure_.reset();
}

void Node::fail_a_disk_step() { steps_to_failure_ = random_.below(8); }

void Node::crash_within(uint64_t steps) {
  if (!crash_) steps_to_crash_ = steps;
}

void Node::crash() {
  steps_to_crash_.reset();
  const auto survives = static_cast<FakeDisk::Survives>(random_.below(5));
  const bool power_cut = survives != FakeDisk::Survives::kEverything;
  crash_ = {server_->disk.after_cut(survives, random_.next()), model_.floors.after(power_cut),
            power_cut};
}

void Node::restart(const std::string& backup, const std::string& holds) {
  const bool crashes_now = !crash_;
  if (crashes_now) crash();
  Crash crash = *std::exchange(crash_, std::nullopt);
  const bool logged = model_.logs && crashes_now;
  if (!backup.empty() && logged && configured_aof_ && !backup_ && !disk_has_failed_ &&
      !server_->engine().persistence().files_are_behind()) {
    crash.image["/data/dump.rdb"] = backup;
    backup_ = {backup, holds};
    model_.floors.rdb = 0;
  }
  asked_.clear();
  server_.reset();
  steps_to_failure_.reset();
  disk_has_failed_ = false;
  ASSERT_NO_FATAL_FAILURE(start(crash.image));

  const std::string found = read_data();
  const bool loaded_backup = backup_ && found == backup_->holds && !logged;
  if (loaded_backup) backup_.reset();
  if (backup_) {
    EXPECT_TRUE(disk_holds("dump.rdb", backup_->bytes)) << port_ << " overwrote a backup";
  }
  EXPECT_TRUE(loaded_backup || model_.has_held(found, crash.floor))
      << port_ << " came back from a " << (crash.power_cut ? "power cut" : "kill") << " with '"
      << found << "', and had promised '" << model_.at(crash.floor) << "' or later";

  model_.restarted_with(found);
  model_.stop_logging();
  // What it did after the moment of its crash never happened.
  if (!crashes_now) model_.floors.rdb = 0;
  model_.logs = configured_aof_;
  model_.logged(model_.now());
  if (saves_ && !configured_aof_) model_.saved(model_.now());
  aof_changes_ = 0;
  wrote_since_start_ = false;
  synced_state_.reset();
}

void Node::tick() {
  elapsed_ms_ += 100;
  server_->tick();
  observe(true);
}

void Node::work(bool all) {
  StoredServer& server = *server_;
  const auto turn = [&] {
    for (const auto& [descriptor, on_readable] : std::map(server.watched)) on_readable();
    server.end_turn();
    observe();
  };
  turn();
  const std::array workers{&server.writer, &server.watcher, &server.syncer, &server.file_worker};
  if (!all) {
    for (uint64_t jobs = random_.below(4); jobs > 0; --jobs) {
      if (workers[random_.below(workers.size())]->run_one()) turn();
    }
    return;
  }
  for (ManualWorker* worker : workers) {
    if (worker->waiting() == 0) continue;
    worker->drain();
    turn();
  }
  // A background save has landed, by the server's own account.
  if (wrote_since_start_ && !configured_aof_ && aof_changes_ == 0 &&
      model_.floors.rdb != model_.now() && random_.below(8) == 0 &&
      server.run({"INFO", "persistence"}).find("since_last_save:0") != std::string::npos) {
    model_.saved(model_.now());
  }
  if (!disk_has_failed_) model_.disk_caught_up(elapsed_ms_);
}

}  // namespace cowbell
