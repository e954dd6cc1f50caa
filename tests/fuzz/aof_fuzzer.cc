// The first byte chooses how much each read of the log returns.

#include <string>
#include <vector>

#include "server/formats/aof/log_reader.h"
#include "tests/fuzz/require.h"

namespace cowbell {
namespace {

class TricklingSource final : public ByteSource {
 public:
  TricklingSource(std::string_view bytes, size_t most) : source_(bytes), most_(most) {}

  Result<size_t> read(std::span<char> into) override {
    return source_.read(into.first(std::min(into.size(), most_)));
  }

 private:
  StringSource source_;
  size_t most_;
};

struct LogReading {
  bool operator==(const LogReading&) const = default;

  std::vector<std::vector<std::string>> commands;
  std::optional<uint64_t> torn_at;
  std::string error;
};

LogReading read_log(Input input) {
  LogReading reading;
  const auto torn = aof::read_commands(input, [&](Arguments words) {
    reading.commands.emplace_back(words.begin(), words.end());
    return Status();
  });
  if (!torn) reading.error = torn.error().message;
  if (torn && *torn) reading.torn_at = (*torn)->offset;
  return reading;
}

}  // namespace
}  // namespace cowbell

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cowbell;
  if (size == 0) return 0;
  const std::string_view log(reinterpret_cast<const char*>(data) + 1, size - 1);
  LogReading whole = read_log(Input(log));
  TricklingSource source(log, size_t{data[0]} + 1);
  require(read_log(Input(source, log.size())) == whole, "the size of reads does not matter");
  require(whole.error.empty() || whole.error.starts_with("at offset"), "an error gives an offset");

  if (const std::optional<uint64_t> kept = std::exchange(whole.torn_at, std::nullopt)) {
    require(*kept < log.size() && read_log(Input(log.substr(0, *kept))) == whole,
            "without its torn tail a log is sound, and gives the same commands");
  }
  return 0;
}
