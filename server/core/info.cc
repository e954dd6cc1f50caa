#include "server/core/info.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace cowbell {
namespace {

constexpr std::array kSectionTitles{
    "Server",  "Clients",      "Memory",     "Persistence",  "Stats",   "Replication", "CPU",
    "Modules", "Commandstats", "Errorstats", "Latencystats", "Cluster", "Keyspace"};

}  // namespace

void InfoText::field(std::string_view name, std::string_view value) {
  text_.append(name).push_back(':');
  for (const char character : value)
    text_ += character == '\r' || character == '\n' ? ' ' : character;
  text_ += "\r\n";
}

void InfoText::field(std::string_view name, double value, int decimals) {
  field(name, fmt::format("{:.{}f}", value, decimals));
}

void InfoText::bytes(std::string_view name, uint64_t value) {
  field(name, value);
  field(std::string(name) + "_human", human_bytes(value));
}

void Info::add(InfoSection section, std::function<void(InfoText&)> write) {
  writers_.push_back({section, std::move(write)});
}

std::string Info::text(Arguments names) const {
  const auto named = [names](std::string_view name) {
    return std::any_of(names.begin(), names.end(),
                       [name](std::string_view word) { return equals_ignoring_case(word, name); });
  };
  const bool all = named("all") || named("everything");
  const bool defaults = names.empty() || named("default");

  InfoText out;
  for (size_t index = 0; index < kSectionTitles.size(); ++index) {
    const auto section = static_cast<InfoSection>(index);
    const bool is_default =
        section != InfoSection::kCommandStats && section != InfoSection::kLatencyStats;
    if (!all && !(defaults && is_default) && !named(kSectionTitles[index])) continue;
    out.text_ += fmt::format("{}# {}\r\n", out.text_.empty() ? "" : "\r\n", kSectionTitles[index]);
    for (const Writer& writer : writers_) {
      if (writer.section == section) writer.write(out);
    }
  }
  return std::move(out.text_);
}

}  // namespace cowbell
