#include "tests/bench/generator/options.h"

#include <charconv>
#include <stdexcept>
#include <string_view>

namespace cowbell::load {
namespace {

constexpr std::string_view kUsage = R"(
usage: cowbell-load --command TEMPLATE... [--NAME VALUE]...

Sends commands to a server on loopback. Prints "ready" once connected, then a JSON report for each
line on standard input and one at the end. Stops at a limit, or when standard input closes.

  --command      such as 'SET key:{key} {value}'; several take turns
  --on-miss      sent for the same key after each nil reply
  --port, --server-pid, --connections, --pipeline
  --requests, --seconds, --rate (requests a second)
  --keys, --first-key, --order uniform|sequential|zipf, --zipf-exponent    for {key}
  --members      for {member}
  --value-bytes  for {value}
  --seed)";

[[noreturn]] void refuse(const std::string& why) {
  throw std::invalid_argument(why + std::string(kUsage));
}

template <typename Number>
void read_number(const std::string& name, std::string_view text, Number& number) {
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || text.starts_with('-')) {
    refuse(name + " takes a number that is not negative");
  }
}

KeyOrder read_order(std::string_view text) {
  if (text == "uniform") return KeyOrder::kUniform;
  if (text == "sequential") return KeyOrder::kSequential;
  if (text == "zipf") return KeyOrder::kZipf;
  refuse("unknown --order");
}

}  // namespace

Options Options::parse(int count, char** words) {
  Options options;
  for (int i = 1; i < count; i += 2) {
    std::string name = words[i];
    if (i + 1 == count) refuse(name + " needs a value");
    std::string_view value = words[i + 1];
    bool known = false;
    auto number = [&](std::string_view wanted, auto& field) {
      if (name != wanted) return;
      read_number(name, value, field);
      known = true;
    };
    number("--port", options.port);
    number("--server-pid", options.server_pid);
    number("--connections", options.connections);
    number("--pipeline", options.pipeline);
    number("--requests", options.requests);
    number("--seconds", options.seconds);
    number("--rate", options.rate);
    number("--zipf-exponent", options.zipf_exponent);
    number("--keys", options.keys);
    number("--first-key", options.first_key);
    number("--members", options.members);
    number("--value-bytes", options.value_bytes);
    number("--seed", options.seed);
    if (name == "--command") {
      options.commands.emplace_back(value);
    } else if (name == "--on-miss") {
      options.on_miss = value;
    } else if (name == "--order") {
      options.order = read_order(value);
    } else if (!known) {
      refuse("unknown option " + name);
    }
  }
  if (options.commands.empty()) refuse("no --command");
  if (options.port > UINT16_MAX) refuse("--port is out of range");
  if (!options.connections || !options.pipeline || !options.keys || !options.members) {
    refuse("--connections, --pipeline, --keys and --members must be positive");
  }
  return options;
}

}  // namespace cowbell::load
