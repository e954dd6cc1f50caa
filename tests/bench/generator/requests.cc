#include "tests/bench/generator/requests.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>
#include <string_view>

namespace cowbell::load {
namespace {

constexpr size_t kKeyDigits = 12;
constexpr size_t kMemberDigits = 6;
constexpr size_t kNoiseOffsets = 64 << 10;
// Multiplying by a prime above any key count spreads the popular ranks over the whole keyspace.
constexpr uint64_t kScatter = 2'654'435'761;

// The slot already holds zeros.
void write_digits(char* slot, size_t width, uint64_t number) {
  for (; number != 0 && width != 0; number /= 10) slot[--width] = char('0' + number % 10);
}

}  // namespace

Requests::Requests(const Options& options)
    : options_(options), random_(options.seed), noise_(kNoiseOffsets + options.value_bytes, '\0') {
  for (char& byte : noise_) byte = char(random_.next());
  for (const std::string& text : options.commands) commands_.push_back(compile(text));
  on_miss_ = compile(options.on_miss);
  if (options.order == KeyOrder::kZipf) {
    double sum = 0;
    for (uint64_t rank = 1; rank <= options.keys; ++rank) {
      zipf_sums_.push_back(sum += std::pow(double(rank), -options.zipf_exponent));
    }
  }
}

Requests::Template Requests::compile(const std::string& text) const {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);

  Template command;
  command.encoded.append("*").append(std::to_string(words.size())).append("\r\n");
  for (std::string_view word : words) {
    std::string body;
    std::vector<Slot> slots;
    auto take = [&](std::string_view name, SlotKind kind, size_t width) {
      if (!word.starts_with(name)) return false;
      slots.push_back({kind, body.size()});
      body.append(width, '0');
      word.remove_prefix(name.size());
      return true;
    };
    while (!word.empty()) {
      if (take("{key}", SlotKind::kKey, kKeyDigits) ||
          take("{member}", SlotKind::kMember, kMemberDigits) ||
          take("{value}", SlotKind::kValue, options_.value_bytes)) {
        continue;
      }
      body += word.front();
      word.remove_prefix(1);
    }
    command.encoded.append("$").append(std::to_string(body.size())).append("\r\n");
    for (Slot slot : slots) {
      command.slots.push_back({slot.kind, command.encoded.size() + slot.offset});
    }
    command.encoded.append(body).append("\r\n");
  }
  return command;
}

uint64_t Requests::next_key() {
  switch (options_.order) {
    case KeyOrder::kSequential: return options_.first_key + sequence_++ % options_.keys;
    case KeyOrder::kZipf: {
      double point = random_.fraction() * zipf_sums_.back();
      uint64_t rank =
          std::lower_bound(zipf_sums_.begin(), zipf_sums_.end(), point) - zipf_sums_.begin();
      return options_.first_key + rank * kScatter % options_.keys;
    }
    default: return options_.first_key + random_.below(options_.keys);
  }
}

void Requests::append(std::string& output, const Template& command, uint64_t first_key) {
  size_t start = output.size();
  output += command.encoded;
  bool first = true;
  for (Slot slot : command.slots) {
    char* place = output.data() + start + slot.offset;
    switch (slot.kind) {
      case SlotKind::kKey:
        write_digits(place, kKeyDigits, first ? first_key : next_key());
        first = false;
        break;
      case SlotKind::kMember:
        write_digits(place, kMemberDigits, random_.below(options_.members));
        break;
      case SlotKind::kValue:
        std::memcpy(place, &noise_[random_.below(kNoiseOffsets)], options_.value_bytes);
        break;
    }
  }
}

uint64_t Requests::append_next(std::string& output) {
  uint64_t key = next_key();
  append(output, commands_[turn_], key);
  if (++turn_ == commands_.size()) turn_ = 0;
  return key;
}

void Requests::append_on_miss(std::string& output, uint64_t key) { append(output, on_miss_, key); }

}  // namespace cowbell::load
