// LCS: the longest subsequence that two strings share.

#include <algorithm>
#include <vector>

#include "server/core/call.h"
#include "server/core/command.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

// Bytes of the subsequence that are adjacent in both strings.
struct CommonRun {
  int64_t in_first;
  int64_t in_second;
  int64_t length;
};

// The last run comes first. Only two rows of lengths are kept, and one bit a cell for the way back.
std::vector<CommonRun> find_common_runs(std::string_view first, std::string_view second) {
  const size_t width = second.size();
  std::vector<bool> skips_first(first.size() * width);
  std::vector<uint32_t> above(width + 1);
  std::vector<uint32_t> row(width + 1);
  for (size_t i = 0; i < first.size(); ++i) {
    above.swap(row);
    for (size_t j = 0; j < width; ++j) {
      row[j + 1] = first[i] == second[j] ? above[j] + 1 : std::max(above[j + 1], row[j]);
      skips_first[i * width + j] = above[j + 1] > row[j];
    }
  }

  std::vector<CommonRun> runs;
  bool in_run = false;
  for (int64_t i = std::ssize(first) - 1, j = std::ssize(second) - 1; i >= 0 && j >= 0;) {
    const bool matches = first[i] == second[j];
    if (matches) {
      if (!in_run) runs.emplace_back();
      runs.back() = {i--, j--, runs.back().length + 1};
    } else {
      --(skips_first[i * width + j] ? i : j);
    }
    in_run = matches;
  }
  return runs;
}

void reply_common_runs(Reply& reply, const std::vector<CommonRun>& runs, bool with_lengths) {
  reply.array(runs.size());
  for (const CommonRun& run : runs) {
    reply.array(with_lengths ? 3 : 2);
    for (const int64_t start : {run.in_first, run.in_second}) {
      reply.array(2);
      reply.integer(start);
      reply.integer(start + run.length - 1);
    }
    if (with_lengths) reply.integer(run.length);
  }
}

void common_subsequence(Call& call) {
  std::vector<std::string_view> texts;
  for (const Entry* entry : {call.read(call[1]), call.read(call[2])}) {
    if (entry != nullptr && entry->type() != Type::kString)
      refuse("The specified keys must contain string values");
    texts.push_back(entry != nullptr ? string_of(entry->value()) : "");
  }
  bool only_length = false;
  bool indexes = false;
  bool with_lengths = false;
  int64_t shortest = 0;
  for (size_t i = 3; i < call.size(); ++i) {
    if (call.is(i, "len")) {
      only_length = true;
    } else if (call.is(i, "idx")) {
      indexes = true;
    } else if (call.is(i, "withmatchlen")) {
      with_lengths = true;
    } else if (call.is(i, "minmatchlen") && i + 1 < call.size()) {
      shortest = to_integer(call[++i]);
    } else {
      refuse_syntax();
    }
  }
  if (only_length && indexes)
    refuse("If you want both the length and indexes, please just use IDX.");
  // Redis's limit, which here bounds the time more than the memory.
  if (texts[0].size() + 1 > call.max_string_size() / 4 / (texts[1].size() + 1))
    refuse("Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");

  std::vector<CommonRun> runs = find_common_runs(texts[0], texts[1]);
  std::string common;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run)
    common += texts[0].substr(run->in_first, run->length);
  Reply& reply = call.reply();
  if (!indexes) return only_length ? reply.integer(std::ssize(common)) : reply.bulk(common);
  std::erase_if(runs, [&](const CommonRun& run) { return run.length < shortest; });
  reply.map(2);
  reply.bulk("matches");
  reply_common_runs(reply, runs, with_lengths);
  reply.bulk("len");
  reply.integer(std::ssize(common));
}

}  // namespace

CommandFamily lcs_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"lcs", common_subsequence, -3, kReadOnly, kAclString, {keys_in(1, 2, kKeyRO | kKeyAccess)}, "Finds the longest subsequence that two strings share."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
