#include "agent/profile/flame_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <string_view>

namespace cowbell::agent {
namespace {

constexpr double kWidth = 1200;
constexpr double kMargin = 10;
constexpr double kCharacterWidth = 7.3;
constexpr size_t kRowHeight = 18;
constexpr size_t kTitleHeight = 40;

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    const bool special = character == '<' || character == '>' || character == '&';
    escaped += special ? fmt::format("&#{};", int{character}) : std::string(1, character);
  }
  return escaped;
}

// A frame that neighbouring stacks share, from `start` to `end` in faults.
struct Box {
  std::string_view name;
  size_t depth = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

// Sorted stacks that begin alike are neighbours, so one pass merges their frames.
std::vector<Box> merge_frames(const Stacks& stacks) {
  std::vector<Box> boxes{{"all"}};
  std::vector<size_t> open{0};
  for (const auto& [frames, faults] : stacks) {
    const uint64_t start = boxes.front().end;
    size_t shared = 1;
    while (shared < open.size() && shared <= frames.size() &&
           boxes[open[shared]].name == frames[shared - 1]) {
      ++shared;
    }
    open.resize(shared);
    for (size_t depth = shared; depth <= frames.size(); ++depth) {
      open.push_back(boxes.size());
      boxes.push_back({frames[depth - 1], depth, start});
    }
    for (const size_t box : open) boxes[box].end = start + faults;
  }
  return boxes;
}

std::string draw_box(const Box& box, uint64_t total, size_t top) {
  const double scale = (kWidth - 2 * kMargin) / static_cast<double>(total);
  const double left = kMargin + static_cast<double>(box.start) * scale;
  const auto faults = static_cast<double>(box.end - box.start);
  const auto room = static_cast<size_t>(std::max(0.0, faults * scale - 6) / kCharacterWidth);
  std::string label(box.name);
  if (label.size() > room) label = room < 4 ? "" : label.substr(0, room - 2) + "..";
  const size_t hue = 10 + std::hash<std::string_view>()(box.name) % 40;
  return fmt::format(R"svg(<g><title>{}: {} faults, {:.1f}%</title>)svg"
                     R"svg(<rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" )svg"
                     R"svg(fill="hsl({},90%,65%)"/><text x="{:.2f}" y="{}">{}</text></g>)svg"
                     "\n",
                     xml_text(box.name), faults, 100 * faults / static_cast<double>(total), left,
                     top, faults * scale, kRowHeight - 1, hue, left + 3, top + 13, xml_text(label));
}

}  // namespace

std::string folded_text(const Stacks& stacks) {
  std::string text;
  for (const auto& [frames, faults] : stacks) {
    text += fmt::format("{} {}\n", fmt::join(frames, ";"), faults);
  }
  return text;
}

std::string flame_graph(const Stacks& stacks, const std::string& title) {
  const std::vector<Box> boxes = merge_frames(stacks);
  size_t deepest = 0;
  for (const Box& box : boxes) deepest = std::max(deepest, box.depth);
  std::string image =
      fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" )"
                  R"(font-family="monospace" font-size="12">)"
                  R"(<rect width="100%" height="100%" fill="white"/>)"
                  R"(<text x="{}" y="24" font-size="16">{}</text>)"
                  "\n",
                  kWidth, kTitleHeight + (deepest + 2) * kRowHeight, kMargin, xml_text(title));
  for (const Box& box : boxes) {
    if (box.end == box.start) continue;
    image += draw_box(box, boxes.front().end, kTitleHeight + (deepest - box.depth) * kRowHeight);
  }
  return image + "</svg>\n";
}

}  // namespace cowbell::agent
