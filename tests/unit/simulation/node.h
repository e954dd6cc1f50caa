#pragma once

// One simulated server, through all its restarts, beside the model that judges it.

#include <list>

#include "tests/unit/simulation/model.h"
#include "tests/unit/support/stored_server.h"

namespace cowbell {

class Node {
 public:
  using Network = std::function<Result<Client*>(Node& from, int64_t port, LinkPeer& peer)>;

  Node(int number, Random& random, Network network);
  ~Node() { asked_.clear(); }

  int port() const { return port_; }
  StoredServer& server() { return *server_; }
  const std::string& data() const { return model_.data(); }
  bool is_replica() const { return server_->engine().status().role.is_replica; }
  bool link_is_up() const { return server_->engine().status().role.link_up; }

  void write(const std::string& token);
  void set_aof(bool on);
  void rewrite_config();
  void save(const char* command);
  void restore(const std::string& snapshot, const std::string& holds);
  void follow(const Node* primary);
  void limit_disk(std::optional<uint64_t> room);
  void fail_a_disk_step();

  // The process ends before that many more steps of its disk, or else at restart().
  void crash_within(uint64_t steps);
  bool has_crashed() const { return crash_.has_value(); }
  // A backup, if there is one, is copied over the RDB file of a server that starts from its AOF.
  void restart(const std::string& backup = "", const std::string& holds = "");

  void tick();
  // Runs some of the jobs of its threads, or all.
  void work(bool all);
  // Compares the server with the model. Call it after anything that the server has done.
  void observe(bool after_tick = false);

 private:
  struct Asked;
  struct Crash {
    FakeDisk::Image image;
    size_t floor;
    bool power_cut;
  };
  struct Backup {
    std::string bytes;
    std::string holds;
  };

  void start(const FakeDisk::Image& image);
  void crash();
  std::string read_data();
  bool disk_holds(std::string_view name_part, const std::string& bytes) const;
  void ask(const std::vector<std::vector<std::string_view>>& commands,
           std::function<void(std::string_view reply, size_t state)> answered = nullptr);

  int port_;
  Random& random_;
  Network network_;
  bool saves_;
  bool always_;
  std::string fixed_directives_;
  bool configured_aof_;
  int configured_primary_ = 0;
  int64_t elapsed_ms_ = 0;

  std::unique_ptr<StoredServer> server_;
  std::list<std::shared_ptr<Asked>> asked_;
  Model model_;
  int aof_changes_ = 0;
  bool wrote_since_start_ = false;
  std::optional<size_t> synced_state_;  // Of a full sync, until the link is up.
  std::optional<uint64_t> steps_to_crash_;
  std::optional<uint64_t> steps_to_failure_;
  bool disk_has_failed_ = false;
  std::optional<Crash> crash_;
  std::optional<Backup> backup_;
};

}  // namespace cowbell
