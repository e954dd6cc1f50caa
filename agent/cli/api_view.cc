#include "agent/cli/api_view.h"

#include <fmt/core.h>

#include <array>
#include <ctime>

#include "agent/model/units.h"
#include "agent/sources/endpoint.h"

namespace cowbell::agent {

Result<Json> ask_for_list(const Invocation& invocation, const std::string& name,
                          const std::string& url, int64_t limit) {
  std::string path = "/api/v1/" + name + "?";
  if (limit >= 0) path += fmt::format("limit={}&", limit);
  std::string target;
  if (!url.empty()) {
    // A URL that does not parse may hold a password, so it is neither sent nor repeated.
    const Result<Endpoint> endpoint = Endpoint::parse(url);
    if (url.find('@') != std::string::npos && !url.starts_with("unit://")) COWBELL_TRY(endpoint);
    target = endpoint ? endpoint->name() : url;
    path += "target=";
    for (const char byte : target) path += fmt::format("%{:02x}", static_cast<unsigned char>(byte));
  }
  const Result<std::string> text = ask_agent(invocation, path);
  if (!text && text.error().code == ENOENT && !target.empty()) {
    return fail(fmt::format("the agent at {} does not watch {}", invocation.agent, target));
  }
  COWBELL_TRY(text);
  Json answer = Json::parse(*text, nullptr, false);
  if (!answer.contains(name))
    return fail(invocation.agent + " does not answer as cowbell-agent does");
  return std::move(answer[name]);
}

int rank_of(const Json& object) {
  const std::string severity = object.value("severity", "");
  return severity == "critical" ? 2 : static_cast<int>(severity == "warning");
}

std::string size_at(const Json& object, const char* key) {
  return object.contains(key) ? size_text(object[key].get<double>()) : "-";
}

std::string duration_at(const Json& object, const char* key) {
  return object.contains(key) ? duration_text(object[key].get<double>()) : "-";
}

std::string count_at(const Json& object, const char* key) {
  if (!object.contains(key)) return "-";
  std::string digits = fmt::format("{:.0f}", object[key].get<double>());
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string text_at(const Json& object, const char* key) {
  return object.contains(key) ? plain_text(object[key].get<std::string>(), 2000) : "-";
}

std::string time_at(const Json& object, const char* key) {
  const time_t seconds = object.at(key).get<int64_t>() / 1000;
  tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%F %T", &local);
  return text.data();
}

std::string table_text(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += "  " + row[i] + std::string(i + 1 < row.size() ? widths[i] - row[i].size() : 0, ' ');
    }
    text += "\n";
  }
  return text;
}

}  // namespace cowbell::agent
