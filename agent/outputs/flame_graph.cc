#include "agent/outputs/flame_graph.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <string_view>

#include "common/descriptor.h"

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

std::string draw_box(const FlameBox& box, uint64_t total, size_t top, std::string_view unit) {
  const double scale = (kWidth - 2 * kMargin) / static_cast<double>(total);
  const double left = kMargin + static_cast<double>(box.start) * scale;
  const auto weight = static_cast<double>(box.end - box.start);
  const auto room = static_cast<size_t>(std::max(0.0, weight * scale - 6) / kCharacterWidth);
  std::string label(box.name);
  if (label.size() > room) label = room < 4 ? "" : label.substr(0, room - 2) + "..";
  const size_t hue = 10 + std::hash<std::string_view>()(box.name) % 40;
  return fmt::format(R"svg(<g><title>{}: {} {}, {:.1f}%</title>)svg"
                     R"svg(<rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" )svg"
                     R"svg(fill="hsl({},90%,65%)"/><text x="{:.2f}" y="{}">{}</text></g>)svg"
                     "\n",
                     xml_text(box.name), weight, unit, 100 * weight / static_cast<double>(total),
                     left, top, weight * scale, kRowHeight - 1, hue, left + 3, top + 13,
                     xml_text(label));
}

}  // namespace

// Sorted stacks that begin alike are neighbours, so one pass merges their frames.
std::vector<FlameBox> merge_frames(const Stacks& stacks) {
  std::vector<FlameBox> boxes{{"all"}};
  std::vector<size_t> open{0};
  for (const auto& [frames, weight] : stacks) {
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
    for (const size_t box : open) boxes[box].end = start + weight;
  }
  return boxes;
}

std::string folded_text(const Stacks& stacks) {
  std::string text;
  for (const auto& [frames, weight] : stacks) {
    text += fmt::format("{} {}\n", fmt::join(frames, ";"), weight);
  }
  return text;
}

std::string flame_graph(const Stacks& stacks, const std::string& title, std::string_view unit) {
  const std::vector<FlameBox> boxes = merge_frames(stacks);
  size_t deepest = 0;
  for (const FlameBox& box : boxes) deepest = std::max(deepest, box.depth);
  std::string image =
      fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewFlameBox="0 0 {} {}" )"
                  R"(font-family="monospace" font-size="12">)"
                  R"(<rect width="100%" height="100%" fill="white"/>)"
                  R"(<text x="{}" y="24" font-size="16">{}</text>)"
                  "\n",
                  kWidth, kTitleHeight + (deepest + 2) * kRowHeight, kMargin, xml_text(title));
  for (const FlameBox& box : boxes) {
    if (box.end == box.start) continue;
    image +=
        draw_box(box, boxes.front().end, kTitleHeight + (deepest - box.depth) * kRowHeight, unit);
  }
  return image + "</svg>\n";
}

Status write_report_file(const std::string& path, std::string_view text) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644));
  if (!file) return fail_errno("cannot write " + path, errno);
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0) return fail_errno("cannot write " + path, errno);
    text.remove_prefix(written);
  }
  return {};
}

}  // namespace cowbell::agent
