#include "agent/watch/topology.h"

#include <algorithm>

namespace cowbell::agent {
namespace {

std::optional<int> count_not_down(const ServerReply& instances) {
  if (instances.type != ServerReply::Type::kArray) return std::nullopt;
  const auto is_well = [](const ServerReply& instance) {
    return to_config(instance)["flags"].find("_down") == std::string::npos;
  };
  return static_cast<int>(
      std::count_if(instances.elements.begin(), instances.elements.end(), is_well));
}

}  // namespace

TopologyQuestions::TopologyQuestions(const Info& info) : is_cluster_(info.flag("cluster_enabled")) {
  if (info.mode() != "sentinel") return;
  for (const Info::Row& row : info.numbered_rows("master")) {
    if (primaries_.size() < kMostPrimaries) primaries_.emplace_back(row.values.text("name"));
  }
  std::sort(primaries_.begin(), primaries_.end());
}

void TopologyQuestions::append_to(std::vector<ServerCommand>& commands) const {
  if (is_cluster_) commands.push_back({"CLUSTER", "INFO"});
  for (const std::string& name : primaries_) {
    for (const char* question : {"SENTINELS", "REPLICAS", "CKQUORUM"}) {
      commands.push_back({"SENTINEL", question, name});
    }
  }
}

void TopologyQuestions::take_answers(std::span<const ServerReply> replies, ServerPoll& poll) const {
  if (is_cluster_) {
    if (!replies.front().is_error()) poll.cluster = Info::parse(replies.front().text);
    replies = replies.subspan(1);
  }
  if (primaries_.empty()) return;
  for (const Info::Row& row : poll.info.numbered_rows("master")) {
    const std::string_view name = row.values.text("name");
    const auto asked = std::lower_bound(primaries_.begin(), primaries_.end(), name);
    if (asked == primaries_.end() || *asked != name) continue;
    const auto answers = replies.subspan(3 * (asked - primaries_.begin()), 3);
    MonitoredPrimary primary{*asked, std::string(row.values.text("address")),
                             count_not_down(answers[0]), count_not_down(answers[1])};
    if (answers[2].text.starts_with("OK") || answers[2].text.starts_with("NOQUORUM")) {
      primary.has_quorum = !answers[2].is_error();
      primary.quorum_reply = answers[2].text;
    }
    poll.monitored.push_back(std::move(primary));
  }
}

}  // namespace cowbell::agent
