#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace cowbell::rdb {

inline constexpr int kUsualVersion = 10;
inline constexpr int kFieldExpiryVersion = 12;
inline constexpr int kIdempotenceVersion = 13;
inline constexpr int kReleasedEntryVersion = 14;
inline constexpr int kFirstChecksummedVersion = 5;
inline constexpr int kNewestRedisVersion = 14;
// Valkey shares Redis's versions up to 11, and then goes its own way with this one.
inline constexpr int kValkeyVersion = 80;

constexpr bool is_written_version(int version) {
  return version == kUsualVersion || version == kFieldExpiryVersion;
}

// What to write for data that needs this version of Redis's format.
constexpr int version_in_dialect(int version, bool for_valkey) {
  return for_valkey && version != kUsualVersion ? kValkeyVersion : version;
}

constexpr bool is_readable_version(int64_t version) {
  return (version >= 1 && version <= kNewestRedisVersion) || version == kValkeyVersion;
}

// The byte that begins a record: a value's type, or an opcode.
enum class Tag : uint8_t {
  kString = 0,
  kList = 1,
  kSet = 2,
  kSortedSetTextScores = 3,
  kHash = 4,
  kSortedSet = 5,
  kModulePreRelease = 6,
  kModule = 7,
  kHashZipmap = 9,
  kListZiplist = 10,
  kSetIntset = 11,
  kSortedSetZiplist = 12,
  kHashZiplist = 13,
  kListOfZiplists = 14,
  kStream1 = 15,
  kHashListpack = 16,
  kSortedSetListpack = 17,
  kListOfListpacks = 18,
  kStream2 = 19,
  kSetListpack = 20,
  kStream3 = 21,
  kValkeyTimedHash = 22,
  // From here on, Redis's alone.
  kTimedHashPreRelease = 22,
  kTimedHashListpackPreRelease = 23,
  kTimedHash = 24,
  kTimedHashListpack = 25,
  kStream4 = 26,
  kStream5 = 27,
  kArray = 28,

  kKeyMetadataOrSlotImport = 243,  // Redis's and Valkey's meanings.
  kSlotInfo = 244,
  kFunction = 245,
  kFunctionPreRelease = 246,
  kModuleAux = 247,
  kIdle = 248,
  kFrequency = 249,
  kAux = 250,
  kResizeDatabase = 251,
  kExpiryMs = 252,
  kExpirySeconds = 253,
  kSelectDatabase = 254,
  kEnd = 255,
};

// The first byte of a length. Its top two bits give 6 bits, 14 bits, or one of these.
inline constexpr uint8_t kLength14 = 0x40;
inline constexpr uint8_t kLength32 = 0x80;
inline constexpr uint8_t kLength64 = 0x81;
// In place of a string's length.
inline constexpr uint8_t kStringInt8 = 0xC0;
inline constexpr uint8_t kStringInt16 = 0xC1;
inline constexpr uint8_t kStringInt32 = 0xC2;
inline constexpr uint8_t kStringLzf = 0xC3;

inline constexpr uint64_t kPlainListNode = 1;
inline constexpr uint64_t kPackedListNode = 2;

// The latest expiry time that a hash field can have.
inline constexpr int64_t kLatestFieldExpiry = (int64_t{1} << 48) - 1;

using AuxFields = std::vector<std::pair<std::string, std::string>>;

}  // namespace cowbell::rdb
