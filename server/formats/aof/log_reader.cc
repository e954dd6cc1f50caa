#include "server/formats/aof/log_reader.h"

#include <fmt/core.h>

#include <vector>

namespace cowbell::aof {
namespace {

constexpr size_t kLongestAnnotation = 4096;
constexpr int kResumptionsTried = 8;

// One command or annotation, at the start of some bytes.
struct LogRecord {
  enum class State { kWhole, kIncomplete, kMalformed };

  State state;
  // Its size if whole, a size that it must reach if incomplete, or else where it goes wrong.
  size_t size;
};

class RecordScanner {
 public:
  explicit RecordScanner(std::string_view bytes) : bytes_(bytes) {}

  // An annotation has no words.
  LogRecord scan(std::vector<std::string_view>& words) {
    words.clear();
    if (bytes_.starts_with('#')) return scan_annotation();
    size_t count = 0;
    if (!header('*', count)) return problem_;
    if (count == 0) return {LogRecord::State::kMalformed, 0};
    for (; count > 0; --count) {
      size_t size = 0;
      if (!header('$', size)) return problem_;
      const size_t start = next_;
      next_ += size;
      if (!expect('\r') || !expect('\n')) return problem_;
      words.push_back(bytes_.substr(start, size));
    }
    return {LogRecord::State::kWhole, next_};
  }

 private:
  LogRecord scan_annotation() const {
    const std::string_view line = bytes_.substr(0, kLongestAnnotation);
    const size_t end = line.find_first_of(std::string_view("\n\0", 2));
    if (end == std::string_view::npos) {
      if (line.size() == kLongestAnnotation) return {LogRecord::State::kMalformed, 0};
      return {LogRecord::State::kIncomplete, line.size() + 1};
    }
    if (line[end] == '\0') return {LogRecord::State::kMalformed, end};
    return {LogRecord::State::kWhole, end + 1};
  }

  bool expect(char wanted) {
    if (next_ < bytes_.size() && bytes_[next_] == wanted) {
      ++next_;
      return true;
    }
    problem_ = next_ < bytes_.size() ? LogRecord{LogRecord::State::kMalformed, next_}
                                     : LogRecord{LogRecord::State::kIncomplete, next_ + 1};
    return false;
  }

  bool header(char kind, size_t& number) {
    if (!expect(kind)) return false;
    const size_t start = next_;
    while (next_ < bytes_.size() && bytes_[next_] >= '0' && bytes_[next_] <= '9' &&
           number <= INT32_MAX / 10) {
      number = number * 10 + (bytes_[next_++] - '0');
    }
    return next_ == start ? expect('0') : expect('\r') && expect('\n');
  }

  std::string_view bytes_;
  size_t next_ = 0;
  LogRecord problem_{};
};

// A damaged length can reach past the end of the file, and so look like a cut. It is told from one
// by the whole commands that run from somewhere inside it exactly to the end.
bool hides_whole_commands(std::string_view rest) {
  std::vector<std::string_view> words;
  size_t candidate = 0;
  for (int tried = 0; tried < kResumptionsTried; ++tried) {
    candidate = rest.find("\r\n*", candidate);
    if (candidate == std::string_view::npos) return false;
    candidate += 2;
    for (size_t next = candidate;;) {
      const LogRecord record = RecordScanner(rest.substr(next)).scan(words);
      if (record.state != LogRecord::State::kWhole) break;
      if ((next += record.size) == rest.size()) return true;
    }
  }
  return false;
}

class LogReader {
 public:
  LogReader(Input& input, const Apply& apply) : input_(input), apply_(apply) {}

  Result<std::optional<TornTail>> run() {
    try {
      while (!input_.peek(1).empty()) {
        if (std::optional<TornTail> torn = read_unit()) return torn;
      }
      return std::nullopt;
    } catch (const Unreadable& problem) {
      if (problem.code != 0) return Failure(Error{problem.reason, problem.code});
      return fail(fmt::format("at offset {}: {}", problem_offset_, problem.reason));
    }
  }

 private:
  bool is(std::string_view name) const {
    return !words_.empty() && equals_ignoring_case(words_[0], name);
  }

  // The record that starts `skipped` bytes on. If incomplete, the file ends inside it.
  LogRecord record_at(size_t skipped) {
    problem_offset_ = input_.offset() + skipped;
    for (size_t wanted = skipped + 1;;) {
      const std::string_view bytes = input_.peek(wanted);
      const LogRecord record = RecordScanner(bytes.substr(skipped)).scan(words_);
      if (record.state != LogRecord::State::kIncomplete || bytes.size() < wanted) return record;
      // Asking for more each time keeps a command of very many words linear.
      wanted = std::max(skipped + record.size, bytes.size() + bytes.size() / 2);
    }
  }

  std::optional<TornTail> read_unit() {
    LogRecord record = record_at(0);
    if (record.state != LogRecord::State::kWhole) return judge(0, record);
    if (is("exec")) throw Unreadable{"an EXEC has no MULTI"};
    if (!is("multi")) {
      apply();
      input_.skip(record.size);
      return std::nullopt;
    }

    const size_t first = record.size;
    for (size_t next = first; !is("exec"); next += record.size) {
      record = record_at(next);
      if (record.state != LogRecord::State::kWhole) return judge(next, record);
      if (is("multi")) throw Unreadable{"a MULTI is inside a transaction"};
    }
    input_.skip(first);
    for (bool more = true; more; input_.skip(record.size)) {
      record = record_at(0);
      more = !is("exec");
      if (more) apply();
    }
    return std::nullopt;
  }

  void apply() {
    if (words_.empty()) return;
    if (const Status applied = apply_(words_); !applied) throw Unreadable{applied.error().message};
  }

  TornTail judge(size_t skipped, const LogRecord& record) {
    const uint64_t unit_offset = input_.offset();
    input_.skip(skipped);
    if (record.state == LogRecord::State::kIncomplete) {
      if (hides_whole_commands(input_.peek(0))) {
        throw Unreadable{"a length reaches past the end of the file, over whole commands"};
      }
    } else {
      input_.skip(record.size);
      problem_offset_ = input_.offset();
      require_only_zeros();
      if (skipped + record.size == 0) return {unit_offset, "zeros"};
    }
    return {unit_offset, skipped != 0 ? "an unfinished transaction" : "an unfinished command"};
  }

  void require_only_zeros() {
    for (std::string_view bytes; !(bytes = input_.peek(1)).empty(); input_.skip(bytes.size())) {
      if (bytes.find_first_not_of('\0') != std::string_view::npos) {
        throw Unreadable{"a command is malformed"};
      }
    }
  }

  Input& input_;
  const Apply& apply_;
  std::vector<std::string_view> words_;
  uint64_t problem_offset_ = 0;
};

}  // namespace

Result<std::optional<TornTail>> read_commands(Input& input, const Apply& apply) {
  return LogReader(input, apply).run();
}

}  // namespace cowbell::aof
