// Two or three whole servers go through random writes, changes of role, turning the AOF on and off,
// rewrites, restores, full and failing disks, kills and power cuts. After each restart a server
// must hold a state that it really had, no older than its settings and its replies promised. At the
// end the faults stop, and the replicas must catch up unaided.
//
// COWBELL_SEEDS=N runs more seeds, and COWBELL_FIRST_SEED=N starts from another.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "tests/unit/simulation/node.h"
#include "tests/unit/simulation/wire.h"

namespace cowbell {
namespace {

constexpr int kSteps = 120;
// A power cut shortens an AOF that was turned off. A replica's own replica is ahead of it.
// Turning the AOF on fails, while it still holds the only copy of what was loaded. A replica
// changes streams while its AOF is off.
constexpr std::array<uint64_t, 4> kSeedsOfRareCases{2144, 4339, 7795, 8171};

struct Backups {
  Backups() {
    for (int number = 0; number < 8; ++number) {
      StoredServer server({}, "rdbcompression no");
      EXPECT_TRUE(server.start());
      server.run({"SET", "data", holds.emplace_back(fmt::format("backup{};", number))});
      server.run({"SAVE"});
      snapshots.push_back(server.disk.contents()["/data/dump.rdb"]);
    }
  }

  std::vector<std::string> snapshots;
  std::vector<std::string> holds;
};

class Simulation {
 public:
  Simulation(uint64_t seed, const Backups& backups) : random_(seed), backups_(backups) {
    for (int number = 0, count = 2 + int(random_.below(2)); number < count; ++number) {
      nodes_.push_back(
          std::make_unique<Node>(number, random_, std::bind_front(&Simulation::connect, this)));
    }
  }

  void run() {
    for (int step = 0; step < kSteps && !testing::Test::HasFailure(); ++step) {
      act(*nodes_[random_.below(nodes_.size())]);
      for (const auto& node : nodes_) {
        if (node->has_crashed()) restart(*node);
      }
    }
    if (!testing::Test::HasFailure()) converge();
  }

  std::string story;

 private:
  Result<Client*> connect(Node& from, int64_t port, LinkPeer& peer) {
    for (const auto& node : nodes_) {
      if (node->port() == port)
        return &wires_.emplace_back(from.server(), peer, node->server()).replica.client;
    }
    return fail("nobody listens there");
  }

  void note(const Node& node, std::string_view what) {
    story += fmt::format("{} {} [{}]\n", node.port(), what, node.data());
  }

  void act(Node& node) {
    const uint64_t choice = random_.below(100);
    const size_t backup = random_.below(backups_.holds.size());
    if (choice < 24) {
      node.write(std::to_string(++tokens_));
      note(node, "writes");
      node.work(random_.below(2) == 0);
    } else if (choice < 56) {
      const bool promptly = random_.below(3) != 0;
      const uint64_t ticks = 1 + random_.below(promptly ? 6 : 2);
      for (uint64_t tick = 0; tick < ticks; ++tick) pass_time(promptly);
      note(node, fmt::format("{} ticks, promptly: {}", ticks, promptly));
    } else if (choice < 66) {
      Node& other = *nodes_[random_.below(nodes_.size())];
      node.follow(&other == &node ? nullptr : &other);
      note(node, fmt::format("follows {}", other.port()));
    } else if (choice < 73) {
      const bool on = random_.below(5) < 3;
      node.set_aof(on);
      note(node, fmt::format("appendonly {}", on));
    } else if (choice < 77) {
      node.rewrite_config();
      note(node, "rewrites its configuration");
    } else if (choice < 84) {
      const char* command = std::array{"SAVE", "BGSAVE", "BGREWRITEAOF"}[random_.below(3)];
      node.save(command);
      note(node, command);
    } else if (choice < 86) {
      node.restore(backups_.snapshots[backup], backups_.holds[backup]);
      note(node, "restores");
    } else if (choice < 91) {
      const bool fills = random_.below(5) < 2;
      node.limit_disk(fills ? std::optional(random_.below(400)) : std::nullopt);
      note(node, fills ? "disk fills" : "disk has room");
    } else if (choice < 92) {
      node.fail_a_disk_step();
      note(node, "disk will fail");
    } else if (choice < 93) {
      wires_.clear();
      note(node, "network is cut");
    } else if (choice < 96) {
      node.crash_within(random_.below(25));
      note(node, "will crash");
    } else {
      restart(node, random_.below(4) == 0 ? std::optional(backup) : std::nullopt);
    }
  }

  void restart(Node& node, std::optional<size_t> backup = std::nullopt) {
    std::erase_if(wires_, [&](const Wire& wire) {
      return &wire.replica.server == &node.server() || &wire.primary.server == &node.server();
    });
    // Each backup differs from every snapshot that the server could have written itself.
    backup ? node.restart(backups_.snapshots[*backup] + std::to_string(++tokens_),
                          backups_.holds[*backup])
           : node.restart();
    note(node, "restarted");
  }

  void pass_time(bool promptly) {
    for (const auto& node : nodes_) node->tick();
    for (int round = 0; round < 2; ++round) {
      for (const auto& node : nodes_) node->work(promptly);
      for (Wire& wire : wires_) wire.carry(promptly ? SIZE_MAX : random_.below(200));
      std::erase_if(wires_, [](const Wire& wire) { return wire.is_closed(); });
      for (const auto& node : nodes_) node->observe();
    }
  }

  void converge() {
    Node& primary = *nodes_[0];
    for (const auto& node : nodes_) {
      node->crash_within(UINT64_MAX);
      node->limit_disk(std::nullopt);
      node->follow(nullptr);
      if (node.get() != &primary) node->follow(&primary);
    }
    const auto has_converged = [&] {
      return primary.data().ends_with("last;") &&
             std::ranges::all_of(nodes_, [&](const auto& node) {
               return node->data() == primary.data() && node->link_is_up() == node->is_replica();
             });
    };
    for (int ticks = 0; !has_converged(); ++ticks) {
      ASSERT_LT(ticks, 1200) << nodes_[1]->server().run({"INFO"});
      if (!primary.data().ends_with("last;")) primary.write("last");
      pass_time(true);
    }
    for (const auto& node : nodes_) restart(*node);
  }

  Random random_;
  const Backups& backups_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::list<Wire> wires_;
  int tokens_ = 0;
};

uint64_t number_from(const char* variable, uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : otherwise;
}

TEST(Simulation, EveryRestartGivesAStateThatTheServerHadAndKeepsItsPromises) {
  const Backups backups;
  const uint64_t first = number_from("COWBELL_FIRST_SEED", 1);
  std::vector<uint64_t> seeds(number_from("COWBELL_SEEDS", 100));
  std::iota(seeds.begin(), seeds.end(), first);
  seeds.insert(seeds.end(), kSeedsOfRareCases.begin(), kSeedsOfRareCases.end());
  for (const uint64_t seed : seeds) {
    Simulation simulation(seed, backups);
    simulation.run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ":\n" << simulation.story;
  }
}

}  // namespace
}  // namespace cowbell
