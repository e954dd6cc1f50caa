#include "agent/tuner/journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "agent/tuner/durable_file.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

constexpr int kJournalVersion = 1;
constexpr const char* kJournalName = "tuning.json";

// Throws if a field is missing or of the wrong type.
Result<Change> parse_change(const nlohmann::json& json) {
  const std::string state = json.at("state");
  const auto* named = std::find(kChangeStateNames.begin(), kChangeStateNames.end(), state);
  Change change{.id = json.at("id"),
                .knob = find_knob(json.at("knob").get<std::string>()),
                .target = json.at("target"),
                .instance = json.at("instance"),
                .from = json.at("from"),
                .to = json.at("to"),
                .evidence = json.at("evidence"),
                .state = ChangeState(named - kChangeStateNames.begin()),
                .outcome = json.at("outcome"),
                .persisted = json.at("persisted"),
                .began_unix_ms = json.at("began_unix_ms"),
                .updated_unix_ms = json.at("updated_unix_ms")};
  if (named == kChangeStateNames.end() || change.knob == nullptr ||
      (change.is_open() && !change.knob->accepts(change.from))) {
    return fail(fmt::format("change {} has an unknown knob, state or value", change.id));
  }
  return change;
}

Result<std::vector<Change>> parse_journal(const std::string& text) try {
  const auto json = nlohmann::json::parse(text);
  if (json.at("version") != kJournalVersion) return fail("it is of another version");
  std::vector<Change> changes;
  for (const auto& item : json.at("changes")) {
    Result<Change> change = parse_change(item);
    COWBELL_TRY(change);
    changes.push_back(std::move(*change));
  }
  return changes;
} catch (const nlohmann::json::exception& error) {
  return fail(error.what());
}

}  // namespace

std::string Change::summary() const {
  return fmt::format("{} {} -> {} on {}", knob->name, from, to,
                     target.empty() ? "the host" : target);
}

void to_json(nlohmann::json& json, const Change& change) {
  json = {{"id", change.id},
          {"knob", change.knob->name},
          {"target", change.target},
          {"instance", change.instance},
          {"from", change.from},
          {"to", change.to},
          {"evidence", change.evidence},
          {"state", name_of(change.state)},
          {"outcome", change.outcome},
          {"persisted", change.persisted},
          {"began_unix_ms", change.began_unix_ms},
          {"updated_unix_ms", change.updated_unix_ms}};
}

std::string Journal::path() const { return folder_ + "/" + kJournalName; }

Status Journal::load() {
  Result<std::string> text = read_file(path());
  if (!text && text.error().code == ENOENT) {
    text_.clear();
    changes_.clear();
    return {};
  }
  COWBELL_TRY(text);
  if (!text_.empty() && *text == text_) return {};
  Result<std::vector<Change>> changes = parse_journal(*text);
  if (!changes) return fail(fmt::format("cannot use {}: {}", path(), changes.error().message));
  text_ = std::move(*text);
  changes_ = std::move(*changes);
  return {};
}

Result<Descriptor> Journal::lock(bool wait) {
  const std::string name = folder_ + "/tuning.lock";
  Descriptor file(open(name.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file) {
    COWBELL_TRY(give_to_owner_of(folder_, file.get()));
  } else if (errno == EEXIST) {
    file = Descriptor(open(name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  }
  if (!file || flock(file.get(), LOCK_EX | (wait ? 0 : LOCK_NB)) != 0) {
    return fail_errno("cannot lock " + name, errno);
  }
  COWBELL_TRY(load());
  return file;
}

Result<int64_t> Journal::record(Change change) {
  std::vector<Change> changes = changes_;
  if (change.id == 0) change.id = changes.empty() ? 1 : changes.back().id + 1;
  const int64_t id = change.id;
  if (const Change* known = find(id)) {
    changes[known - changes_.data()] = std::move(change);
  } else {
    changes.push_back(std::move(change));
  }
  const auto closed = [](const Change& each) { return !each.is_open(); };
  if (size_t(std::count_if(changes.begin(), changes.end(), closed)) > kMostClosedChanges) {
    changes.erase(std::find_if(changes.begin(), changes.end(), closed));
  }
  std::string text = nlohmann::json{{"version", kJournalVersion}, {"changes", changes}}.dump(
      1, ' ', false, nlohmann::json::error_handler_t::replace);
  COWBELL_TRY(replace_file(folder_, kJournalName, text));
  text_ = std::move(text);
  changes_ = std::move(changes);
  return id;
}

const Change* Journal::find(int64_t id) const {
  for (const Change& change : changes_) {
    if (change.id == id) return &change;
  }
  return nullptr;
}

const Change* Journal::latest(const Knob& knob, const std::string& target) const {
  const Change* found = nullptr;
  for (const Change& change : changes_) {
    if (!change.concerns(knob, target)) continue;
    if (found == nullptr || change.updated_unix_ms >= found->updated_unix_ms) found = &change;
  }
  return found;
}

}  // namespace cowbell::agent
