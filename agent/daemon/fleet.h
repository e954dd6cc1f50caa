#pragma once

// The watchers, kept in step with the configuration and with the servers that come and go.

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "agent/daemon/target_rules.h"
#include "agent/watch/target_watcher.h"

namespace cowbell::agent {

// All but update() and configure() may be called from any thread.
class Fleet {
 public:
  using MakeWatcher = std::function<Result<std::unique_ptr<TargetWatcher>>(const TargetSpec&)>;

  Fleet(std::string root, const Clock& clock, MakeWatcher make_watcher);
  ~Fleet();

  // A target that keeps its name keeps its watcher and its history. On failure nothing changes.
  Status configure(TargetRules rules);
  // Looks for servers that have started or ended. Call it about once a second.
  void update();

  // The configured ones in their order, then the discovered ones by name.
  Targets targets() const;
  // A target by its name or its URL, or a new one if a [[scrape]] rule allows that. Null if not.
  std::shared_ptr<const Target> target_to_scrape(const std::string& name_or_url);
  // Waits for up to a second and a half in all.
  void await_first_looks() const;
  bool healthy() const;
  // Servers that were found and are not watched, for want of a capability or of room.
  int left_out() const { return left_out_; }

 private:
  struct Member {
    std::shared_ptr<TargetWatcher> watcher;
    TargetSpec spec;
    int64_t wanted_ms = 0;   // When its process was last seen, or it was last scraped.
    bool is_current = true;  // Its spec comes from the present rules.
  };
  using Members = std::map<std::string, Member>;
  using Servers = std::vector<const FoundServer*>;

  // Returns the processes that configured targets stand for.
  std::set<pid_t> tie_configured(const Servers& servers);
  void adopt_discovered(const Servers& servers, const std::set<pid_t>& taken);
  Result<std::shared_ptr<TargetWatcher>> start_watching(const TargetSpec& spec);
  Status put(TargetSpec spec);
  void retire_if(const std::function<bool(const Member&)>& is_unwanted);

  const Clock& clock_;
  MakeWatcher make_watcher_;
  ServerScan scan_;
  int64_t updates_ = 0;
  std::atomic<int> left_out_ = 0;
  std::set<std::string> refused_;  // Names that could not be watched, and were logged.
  // A watcher may take seconds to stop, so whoever lets go of it last has it waited for here.
  std::unique_ptr<Worker> retirements_ = start_worker_thread("retirements");

  mutable std::mutex mutex_;
  TargetRules rules_;
  Members members_;
};

}  // namespace cowbell::agent
