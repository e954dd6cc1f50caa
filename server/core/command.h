#pragma once

// The declarative description of a command. Dispatch, access control and COMMAND all work from it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace cowbell {

class Call;

// Redis's command flags.
enum CommandFlag : uint32_t {
  kWrite = 1 << 0,
  kReadOnly = 1 << 1,
  kDenyOom = 1 << 2,
  kAdmin = 1 << 3,
  kPubSub = 1 << 4,
  kNoScript = 1 << 5,
  kBlocking = 1 << 6,
  kLoading = 1 << 7,
  kStale = 1 << 8,
  kSkipMonitor = 1 << 9,
  kSkipSlowlog = 1 << 10,
  kFast = 1 << 11,
  kNoAuth = 1 << 12,
  kMayReplicate = 1 << 13,
  kNoMandatoryKeys = 1 << 14,
  kProtected = 1 << 15,
  kNoAsyncLoading = 1 << 16,
  kNoMulti = 1 << 17,
  kAllowBusy = 1 << 18,
  kAsking = 1 << 19,
  // Ours, and not shown by COMMAND.
  kNotQueued = 1 << 20,        // Runs at once inside MULTI.
  kWhileSubscribed = 1 << 21,  // Allowed to a RESP2 client that has subscriptions.
  kWhileRecovering = 1 << 22,  // Allowed while a restarted primary looks for its lost writes.
};

// ACL categories, in Redis's order. A command lists only those that its flags do not imply: read,
// write, admin with dangerous, pubsub, blocking, and fast or slow.
enum Category : uint32_t {
  kAclKeyspace = 1 << 0,
  kAclRead = 1 << 1,
  kAclWrite = 1 << 2,
  kAclSet = 1 << 3,
  kAclSortedSet = 1 << 4,
  kAclList = 1 << 5,
  kAclHash = 1 << 6,
  kAclString = 1 << 7,
  kAclBitmap = 1 << 8,
  kAclHyperLogLog = 1 << 9,
  kAclGeo = 1 << 10,
  kAclStream = 1 << 11,
  kAclPubSub = 1 << 12,
  kAclAdmin = 1 << 13,
  kAclFast = 1 << 14,
  kAclSlow = 1 << 15,
  kAclBlocking = 1 << 16,
  kAclDangerous = 1 << 17,
  kAclConnection = 1 << 18,
  kAclTransaction = 1 << 19,
  kAclScripting = 1 << 20,
};

// What a command does with a key: Redis's key-spec flags.
enum KeyFlag : uint16_t {
  kKeyRO = 1 << 0,
  kKeyRW = 1 << 1,
  kKeyOW = 1 << 2,
  kKeyRM = 1 << 3,
  kKeyAccess = 1 << 4,
  kKeyUpdate = 1 << 5,
  kKeyInsert = 1 << 6,
  kKeyDelete = 1 << 7,
  kKeyVariable = 1 << 8,   // The options decide; see CommandRow::find_keys.
  kKeyIsChannel = 1 << 9,  // A shard channel, which only COMMAND treats as a key.
};

struct KeySpec {
  enum class Kind : uint8_t { kNone, kRange, kCounted, kUnknown };

  Kind kind = Kind::kNone;
  uint16_t flags = 0;
  int8_t first = 0;  // For kCounted, the word that holds the number of keys after it.
  int8_t last = 0;   // Negative counts from the end.
  int8_t step = 1;
};

constexpr KeySpec key_at(int8_t index, uint16_t flags) {
  return {KeySpec::Kind::kRange, flags, index, index};
}
constexpr KeySpec keys_in(int8_t first, int8_t last, uint16_t flags, int8_t step = 1) {
  return {KeySpec::Kind::kRange, flags, first, last, step};
}
constexpr KeySpec keys_counted_at(int8_t index, uint16_t flags, int8_t step = 1) {
  return {KeySpec::Kind::kCounted, flags, index, 0, step};
}
// Keys that only CommandRow::find_keys can place.
constexpr KeySpec keys_unknown(uint16_t flags) { return {KeySpec::Kind::kUnknown, flags}; }

class KeyVisitor {
 public:
  virtual ~KeyVisitor() = default;
  virtual void visit(std::string_view key, uint16_t flags) = 0;
};

template <typename Handler>
struct CommandRow {
  std::string_view name;  // Lower case. A subcommand is "container|name", a row of its own.
  Handler run;            // Null for a container that needs a subcommand.
  int arity;              // Words, the name included. Negative means at least that many.
  uint32_t flags;
  uint32_t categories;
  std::array<KeySpec, 3> keys;
  std::string_view summary;  // One sentence, for COMMAND DOCS and HELP.
  // Replaces `keys` where the options decide which keys are used, or how.
  void (*find_keys)(std::span<const std::string_view> words, KeyVisitor& visitor) = nullptr;
};

// A command that needs nothing but its Call, as every data command does.
using Command = CommandRow<void (*)(Call&)>;
using CommandFamily = std::span<const Command>;

// A feature's command may also take the feature's parts: a reference to one, or a struct of them.
template <typename Parts>
struct FeatureHandler {
  // Implicit, so that a row names just the function.
  constexpr FeatureHandler(std::nullptr_t) {}
  constexpr FeatureHandler(void (*run)(Call&)) : plain(run) {}
  constexpr FeatureHandler(void (*run)(Call&, Parts)) : with_parts(run) {}

  void (*plain)(Call&) = nullptr;
  void (*with_parts)(Call&, Parts) = nullptr;
};

template <typename Parts>
using FeatureCommand = CommandRow<FeatureHandler<Parts>>;

}  // namespace cowbell
