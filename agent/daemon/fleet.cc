#include "agent/daemon/fleet.h"

#include <algorithm>

#include "agent/sources/stream.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

// Longer than any one step of a watcher, a slow name look-up included.
constexpr int64_t kStuckWatcherUs = 120'000'000;
constexpr int kFirstLookMs = 1500;
constexpr int64_t kUpdatesPerSecondLook = 60;

bool is_at(const FoundServer& server, const Endpoint& endpoint) {
  return std::any_of(server.addresses.begin(), server.addresses.end(), [&](const Endpoint& its) {
    return its.port == endpoint.port &&
           (its.host == endpoint.host || (its.host == "127.0.0.1" && endpoint.host == "localhost"));
  });
}

bool has_same_addresses(const TargetSpec& spec, const FoundServer& server) {
  return std::equal(spec.endpoints.begin(), spec.endpoints.end(), server.addresses.begin(),
                    server.addresses.end(), [](const Endpoint& one, const Endpoint& other) {
                      return one.host == other.host && one.port == other.port;
                    });
}

}  // namespace

Fleet::Fleet(std::string root, const Clock& clock, MakeWatcher make_watcher)
    : clock_(clock), make_watcher_(std::move(make_watcher)), scan_(std::move(root)) {}

Fleet::~Fleet() {
  for (const auto& [name, member] : members_) member.watcher->request_stop();
}

Status Fleet::configure(TargetRules rules) {
  const std::lock_guard lock(mutex_);
  Members added;
  std::set<std::string> names;
  for (const ConfiguredTarget& target : rules.configured) {
    names.insert(target.spec.name);
    const auto known = members_.find(target.spec.name);
    if (known != members_.end() && known->second.spec.origin == Origin::kConfigured) continue;
    const auto watcher = start_watching(target.spec);
    COWBELL_TRY(watcher);
    added[target.spec.name] = {*watcher, target.spec};
  }
  rules_ = std::move(rules);
  refused_.clear();
  retire_if([&](const Member& member) {
    const TargetSpec& spec = member.spec;
    if (spec.origin == Origin::kConfigured) return !names.contains(spec.name);
    if (names.contains(spec.name)) return true;
    if (spec.origin == Origin::kDiscovered) return !rules_.discover;
    return !rules_.spec_for_scrape(spec.endpoints.front());
  });
  for (auto& [name, member] : members_) member.is_current = false;
  members_.merge(added);
  return {};
}

void Fleet::update() {
  // Only this thread changes the rules, so it reads them without the lock.
  const bool scans =
      rules_.discover ||
      std::any_of(rules_.configured.begin(), rules_.configured.end(),
                  [](const ConfiguredTarget& target) { return target.tie.has_value(); });
  const Servers servers = scans ? scan_.scan() : Servers();
  const std::lock_guard lock(mutex_);
  const std::set<pid_t> taken = tie_configured(servers);
  left_out_ = rules_.discover ? scan_.unreadable() : 0;
  if (rules_.discover) adopt_discovered(servers, taken);
  retire_if([&](const Member& member) {
    return member.spec.origin != Origin::kConfigured &&
           clock_.monotonic_ms() - member.wanted_ms > rules_.forget_after_ms;
  });

  const auto crowd = std::count_if(members_.begin(), members_.end(), [](const auto& each) {
    return each.second.spec.origin != Origin::kConfigured;
  });
  for (auto& [name, member] : members_) {
    const TargetSpec& spec = member.spec;
    if (spec.origin != Origin::kConfigured) member.watcher->set_crowd(static_cast<int>(crowd));
    // CONFIG SET can move a server to another port.
    if (spec.process && (updates_ + spec.process->pid()) % kUpdatesPerSecondLook == 0 &&
        !member.watcher->state()->poll) {
      scan_.look_again(spec.process->pid());
    }
  }
  ++updates_;
}

std::set<pid_t> Fleet::tie_configured(const Servers& servers) {
  std::set<pid_t> taken;
  for (const ConfiguredTarget& target : rules_.configured) {
    Member& member = members_.at(target.spec.name);
    const auto state = member.watcher->state();
    Servers matches;
    std::copy_if(servers.begin(), servers.end(), std::back_inserter(matches), [&](auto* server) {
      if (target.tie) return target.tie->matches(*server);
      return state->process && state->process->alive()
                 ? state->process->pid() == server->process->pid()
                 : is_at(*server, target.spec.endpoints.front());
    });
    TargetSpec spec = target.spec;
    if (matches.size() == 1) {
      spec.process = matches[0]->process;
      spec.labels = with_workload(spec.labels, matches[0]->workload);
      taken.insert(spec.process->pid());
    } else if (member.is_current) {
      // Labels that came and went with each restart would break every series.
      spec.labels = member.spec.labels;
    }
    if (state->process) taken.insert(state->process->pid());
    if (!member.is_current || spec.process != member.spec.process) std::ignore = put(spec);
  }
  return taken;
}

void Fleet::adopt_discovered(const Servers& servers, const std::set<pid_t>& taken) {
  std::map<const Process*, const FoundServer*> by_process;
  for (const FoundServer* server : servers) by_process[server->process.get()] = server;
  retire_if([&](const Member& member) {
    const auto found = by_process.find(member.spec.process.get());
    if (member.spec.origin != Origin::kDiscovered || found == by_process.end()) return false;
    const FoundServer& server = *found->second;
    return taken.contains(server.process->pid()) || !member.spec.name.starts_with(server.name) ||
           (!member.is_current && !rules_.spec_for(server));
  });
  std::map<const Process*, Member*> watched;
  for (auto& [name, member] : members_) {
    if (member.spec.origin == Origin::kDiscovered) watched[member.spec.process.get()] = &member;
  }

  const auto is_free = [&](const std::string& name) {
    const auto holder = members_.find(name);
    return holder == members_.end() || holder->second.spec.origin == Origin::kScraped ||
           (holder->second.spec.origin == Origin::kDiscovered &&
            !by_process.contains(holder->second.spec.process.get()));
  };
  for (const FoundServer* server : servers) {
    if (taken.contains(server->process->pid())) continue;
    const auto known = watched.find(server->process.get());
    Member* member = known == watched.end() ? nullptr : known->second;
    if (member != nullptr) member->wanted_ms = clock_.monotonic_ms();
    if (member != nullptr && member->is_current && has_same_addresses(member->spec, *server))
      continue;
    std::optional<TargetSpec> spec = rules_.spec_for(*server);
    if (!spec) continue;
    if (member != nullptr) spec->name = member->spec.name;
    for (int twin = 2; member == nullptr && !is_free(spec->name); ++twin) {
      spec->name = fmt::format("{}#{}", server->name, twin);
    }
    const std::string name = spec->name;
    retire_if([&](const Member& each) {
      return each.spec.origin == Origin::kScraped && each.spec.name == name;
    });
    const Status watching = put(std::move(*spec));
    if (watching) continue;
    ++left_out_;
    if (refused_.size() < kMostTargets && refused_.insert(name).second) {
      log::warning("{} is not watched: {}", name, watching.error().message);
    }
  }
}

Result<std::shared_ptr<TargetWatcher>> Fleet::start_watching(const TargetSpec& spec) {
  Result<std::unique_ptr<TargetWatcher>> watcher = make_watcher_(spec);
  COWBELL_TRY(watcher);
  return std::shared_ptr<TargetWatcher>(watcher->release(), [this](TargetWatcher* unwanted) {
    retirements_->post([unwanted] { delete unwanted; });
  });
}

Status Fleet::put(TargetSpec spec) {
  auto known = members_.find(spec.name);
  if (known != members_.end()) {
    known->second.watcher->reconfigure(spec);
  } else {
    if (members_.size() >= kMostTargets) {
      return fail(fmt::format("one agent watches at most {} targets", kMostTargets));
    }
    const auto watcher = start_watching(spec);
    COWBELL_TRY(watcher);
    known = members_.emplace(spec.name, Member{*watcher}).first;
  }
  known->second = {known->second.watcher, std::move(spec), clock_.monotonic_ms()};
  return {};
}

void Fleet::retire_if(const std::function<bool(const Member&)>& is_unwanted) {
  std::erase_if(members_, [&](const auto& each) {
    if (!is_unwanted(each.second)) return false;
    log::notice("{} is no longer watched", each.first);
    each.second.watcher->request_stop();
    return true;
  });
}

Targets Fleet::targets() const {
  const std::lock_guard lock(mutex_);
  Targets targets;
  for (const ConfiguredTarget& target : rules_.configured) {
    targets.push_back(members_.at(target.spec.name).watcher);
  }
  for (const auto& [name, member] : members_) {
    if (member.spec.origin == Origin::kDiscovered) targets.push_back(member.watcher);
  }
  return targets;
}

std::shared_ptr<const Target> Fleet::target_to_scrape(const std::string& name_or_url) {
  // redis_exporter takes a bare HOST:PORT too.
  const bool has_scheme = name_or_url.find("://") != std::string::npos;
  const Result<Endpoint> asked = Endpoint::parse((has_scheme ? "" : "redis://") + name_or_url);
  std::unique_lock lock(mutex_);
  auto found = members_.find(name_or_url);
  if (found == members_.end() && asked) found = members_.find(asked->name());
  if (found == members_.end() && asked) {
    found = std::find_if(members_.begin(), members_.end(), [&](const auto& each) {
      return each.second.watcher->endpoint().name() == asked->name() &&
             !each.second.spec.endpoints.empty();
    });
  }
  const bool is_scraped = found == members_.end() || found->second.spec.origin == Origin::kScraped;
  if (is_scraped && (found == members_.end() || !found->second.is_current)) {
    std::optional<TargetSpec> spec = asked ? rules_.spec_for_scrape(*asked) : std::nullopt;
    if (!spec || !put(std::move(*spec))) return nullptr;
    found = members_.find(asked->name());
  }
  if (is_scraped) found->second.wanted_ms = clock_.monotonic_ms();
  std::shared_ptr<TargetWatcher> watcher = found->second.watcher;
  lock.unlock();
  watcher->await_first_look(kFirstLookMs);
  return watcher;
}

void Fleet::await_first_looks() const {
  const Deadline deadline(kFirstLookMs);
  const std::lock_guard lock(mutex_);
  for (const auto& [name, member] : members_) {
    member.watcher->await_first_look(deadline.remaining_ms());
  }
}

bool Fleet::healthy() const {
  const std::lock_guard lock(mutex_);
  return std::all_of(members_.begin(), members_.end(), [&](const auto& each) {
    return clock_.monotonic_us() - each.second.watcher->alive_at_us() < kStuckWatcherUs;
  });
}

}  // namespace cowbell::agent
