#include "agent/cli/storm_view.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/cli/api_view.h"

namespace cowbell::agent {
namespace {

std::string percent_at(const Json& object, const char* key) {
  return object.contains(key) ? fmt::format("{:.1f}%", 100 * object[key].get<double>()) : "-";
}

std::string storm_client_text(const Json& client) {
  std::string text = text_at(client, "address");
  if (const std::string name = text_at(client, "name"); !name.empty()) text = name + " at " + text;
  text += ", " + text_at(client, "command");
  if (client.contains("written_bytes")) text += ", wrote about " + size_at(client, "written_bytes");
  if (client.contains("buffer_bytes")) text += ", held " + size_at(client, "buffer_bytes");
  return text;
}

template <typename Describe>
std::string joined_text(const Json& list, Describe describe) {
  std::string text;
  for (const Json& item : list) text += (text.empty() ? "" : "; ") + describe(item);
  return text;
}

}  // namespace

std::string storm_text(const Json& storm) {
  const auto is_estimate = [&](const char* field) {
    const Json& estimated = storm.at("estimated");
    return std::find(estimated.begin(), estimated.end(), field) != estimated.end();
  };
  std::vector<std::vector<std::string>> rows{
      {"Cause", text_at(storm, "evidence")},
      {"Evicted", fmt::format("{} keys, {}{}; it had {} before", count_at(storm, "evicted_keys"),
                              is_estimate("evicted_bytes") ? "about " : "",
                              size_at(storm, "evicted_bytes"), count_at(storm, "keys_before"))}};
  if (storm.contains("victim_mean_idle_seconds")) {
    rows.push_back({"Victims", "unused for " + duration_at(storm, "victim_mean_idle_seconds") +
                                   " on average"});
  }
  if (storm.contains("hit_ratio_before") || storm.contains("hit_ratio_during")) {
    rows.push_back({"Hit ratio", percent_at(storm, "hit_ratio_before") + " before, " +
                                     percent_at(storm, "hit_ratio_during") + " during"});
  }
  for (const Json& client : storm.at("clients"))
    rows.push_back({"Client", storm_client_text(client)});
  const auto add_list = [&](const char* title, const Json& list, auto describe) {
    if (!list.empty()) rows.push_back({title, joined_text(list, describe)});
  };
  const auto prefix_text = [](const Json& prefix) {
    return text_at(prefix, "prefix") + " about " + size_at(prefix, "bytes");
  };
  add_list("Commands", storm.at("commands"), [](const Json& command) {
    return count_at(command, "calls") + " " + text_at(command, "command");
  });
  add_list("Grew", storm.at("grown_prefixes"), prefix_text);
  add_list("Lost", storm.at("evicted_prefixes"), prefix_text);
  if (storm.contains("miss_curve")) {
    add_list("Would miss", storm["miss_curve"].at("points"), [](const Json& point) {
      return percent_at(point, "miss_ratio") + " at " + size_at(point, "bytes");
    });
  }
  rows.push_back({"Advice", text_at(storm, "advice")});
  return fmt::format("\n{}  eviction storm {}, {}{}, {}{}\n{}", time_at(storm, "started_unix_ms"),
                     text_at(storm, "id"), text_at(storm, "cause"),
                     is_estimate("cause") ? " (inferred)" : "",
                     duration_at(storm, "duration_seconds"),
                     storm.value("ongoing", false) ? " so far" : "", table_text(rows));
}

}  // namespace cowbell::agent
