#include "server/formats/rdb/loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/log.h"
#include "common/text.h"
#include "server/formats/rdb/value_reader.h"
#include "server/store/types/string_value.h"

namespace cowbell::rdb {
namespace {

constexpr size_t kSignatureBytes = 9;
constexpr size_t kLongestKeyShown = 200;
constexpr size_t kMostAuxFields = 1024;
constexpr uint64_t kSmallestKeyRecord = 4;
constexpr uint64_t kUnprovenKeys = uint64_t{1} << 20;

int read_version(Input& input) {
  if (!begins_like_rdb(input.peek(kSignatureBytes))) throw Unreadable{"this is not an RDB file"};
  const std::string_view signature = input.take(kSignatureBytes);
  const bool valkey = signature[0] == 'V';
  int version = 0;
  const auto parsed =
      std::from_chars(signature.begin() + (valkey ? 6 : 5), signature.end(), version);
  if (parsed.ptr != signature.end() || !is_readable_version(version) ||
      valkey != (version == kValkeyVersion)) {
    throw Unreadable{fmt::format("its format is {}; Cowbell reads up to REDIS{:04} and VALKEY{:03}",
                                 quote(signature), kNewestRedisVersion, kValkeyVersion)};
  }
  return version;
}

// The observer would take each loaded key for a client's change.
class Unobserved {
 public:
  explicit Unobserved(Keyspace& keyspace) : keyspace_(keyspace), observer_(keyspace.observer()) {
    keyspace.set_observer(nullptr);
  }
  ~Unobserved() { keyspace_.set_observer(observer_); }

 private:
  Keyspace& keyspace_;
  KeyspaceObserver* observer_;
};

class Loader {
 public:
  Loader(Input& input, Keyspace& keyspace, const LoadOptions& options)
      : input_(input),
        in_(input, 0),
        keyspace_(keyspace),
        options_(options),
        now_ms_(options.keep_expired ? INT64_MIN : keyspace.now_ms()),
        reservable_keys_(input.size() ? *input.size() / kSmallestKeyRecord : kUnprovenKeys) {}

  Result<Loaded> run() {
    try {
      in_.set_version(loaded_.version = read_version(input_));
      select(0);
      while (read_record()) {
      }
      read_checksum();
      loaded_.bytes = input_.offset();
      return std::move(loaded_);
    } catch (const Unreadable& problem) {
      if (problem.code != 0) return Failure(Error{problem.reason, problem.code});
      const std::string place =
          in_value_ ? fmt::format(", key {} in database {}",
                                  quote(key_.substr(0, kLongestKeyShown)), database_->number())
                    : "";
      return fail(fmt::format("at offset {}{}: {}", record_offset_, place, problem.reason));
    }
  }

 private:
  // What the opcodes before a key say of it.
  struct KeyPrefix {
    int64_t expires_at = kNoExpiry;
    std::optional<AccessStamp> access;
  };

  bool read_record() {
    record_offset_ = input_.offset();
    switch (const Tag tag = in_.tag()) {
      case Tag::kEnd: return false;
      case Tag::kSelectDatabase: select(in_.length()); break;
      case Tag::kResizeDatabase: reserve(); break;
      case Tag::kExpiryMs: prefix_.expires_at = std::max<int64_t>(in_.raw<int64_t>(), 0); break;
      case Tag::kExpirySeconds: prefix_.expires_at = int64_t{in_.raw<uint32_t>()} * 1000; break;
      case Tag::kIdle:
        prefix_.access =
            keyspace_.access().for_idle_seconds(std::min<uint64_t>(in_.length(), INT32_MAX));
        break;
      case Tag::kFrequency:
        prefix_.access = keyspace_.access().for_frequency(in_.raw<uint8_t>());
        break;
      case Tag::kAux: read_aux(); break;
      case Tag::kFunction: loaded_.libraries.emplace_back(in_.string()); break;
      case Tag::kSlotInfo:  // Only size hints, for a cluster.
        for (int hint = 0; hint < 3; ++hint) in_.length();
        break;
      case Tag::kFunctionPreRelease:
        throw Unreadable{"it holds a function in the format of a Redis 7.0 release candidate"};
      case Tag::kModuleAux: skip_module_aux(); break;
      case Tag::kKeyMetadataOrSlotImport:
        throw Unreadable{in_.is_valkey()
                             ? "it was saved while a cluster slot was being imported"
                             : "a key carries a module's metadata, and Cowbell has no modules"};
      default: read_key(tag);
    }
    return true;
  }

  void select(uint64_t number) {
    const size_t count =
        options_.databases.empty() ? keyspace_.database_count() : options_.databases.size();
    if (number >= count) {
      throw Unreadable{fmt::format("it uses database {}, but `databases` is {}", number, count)};
    }
    database_ = options_.databases.empty() ? &keyspace_.database(static_cast<int>(number))
                                           : options_.databases[number];
  }

  void reserve() {
    const uint64_t keys = std::min(in_.length(), reservable_keys_);
    in_.length();  // Of those, the ones with an expiry time.
    if (database_->size() != 0 || database_->table().bytes() != 0) return;
    reservable_keys_ -= keys;
    database_->reserve(keys);
  }

  void read_aux() {
    std::string name(in_.string());
    const std::string_view value = in_.string();
    if (name == "repl-id" && options_.keep_expired_if_replicated) now_ms_ = INT64_MIN;
    // Redis 4 to 6 add one for each cached script, and Valkey one for each slot.
    if (name != "lua" && loaded_.aux.size() < kMostAuxFields) {
      loaded_.aux.emplace_back(std::move(name), value);
    }
  }

  // Each item that a module stores comes after a number that gives its kind.
  void skip_module_data() {
    enum : uint8_t { kEnd, kSigned, kUnsigned, kFloat, kDouble, kString };
    for (uint64_t kind = in_.length(); kind != kEnd; kind = in_.length()) {
      switch (kind) {
        case kSigned:
        case kUnsigned: in_.length(); break;
        case kFloat: in_.raw<float>(); break;
        case kDouble: in_.raw<double>(); break;
        case kString: in_.string(); break;
        default: throw Unreadable{"a module's data is malformed"};
      }
    }
  }

  void skip_module_aux() {
    const std::string name = module_name(in_.length());
    skip_module_data();
    if (std::ranges::count(loaded_.modules, name) != 0 || loaded_.modules.size() == kMostAuxFields)
      return;
    loaded_.modules.push_back(name);
    if (!options_.keys_only)
      log::warning("Leaving out the auxiliary data of the module type {}, which holds no keys",
                   name);
  }

  void skip_array() {
    const uint64_t size = in_.length();
    if (in_.length() != 0) in_.length();  // Where the next insert goes.
    for (uint64_t left = size; left > 0; --left) {
      in_.length();  // The index.
      if (const uint64_t kind = in_.length(); kind == 1 || kind == 2) {
        in_.raw<uint64_t>();  // An integer or a double.
      } else {
        in_.string();
      }
    }
  }

  bool skip_foreign_value(Tag tag) {
    const bool is_array = tag == Tag::kArray && !in_.is_valkey();
    if (!options_.on_foreign_key || (!is_array && tag != Tag::kModule)) return false;
    options_.on_foreign_key(is_array ? "array" : module_name(in_.length()), key_,
                            database_->number());
    is_array ? skip_array() : skip_module_data();
    return true;
  }

  void read_key(Tag tag) {
    key_ = in_.string();
    in_value_ = true;
    const uint64_t hash = database_->table().hash(key_);
    database_->table().prefetch_bucket(hash);
    const KeyPrefix prefix = std::exchange(prefix_, {});
    const bool expired = prefix.expires_at != kNoExpiry && prefix.expires_at < now_ms_;

    if (tag == Tag::kString && !expired && !options_.keys_only) {
      // The common case goes from the read buffer straight into its entry.
      const std::string_view bytes = in_.string();
      Entry* old = existing(hash);
      store(hash, old, make_string(keyspace_.heap(), bytes), prefix);
    } else if (!skip_foreign_value(tag)) {
      DetachedValue value(keyspace_.context(), type_of(in_, tag));
      if (!read_value(in_, tag, value, now_ms_)) {
        ++loaded_.empty_keys;
      } else if (expired) {
        ++loaded_.expired_keys;
      } else {
        Entry* old = existing(hash);
        store(hash, old, options_.keys_only ? Value{} : value.release(), prefix);
      }
    }
    in_value_ = false;
    if (options_.after_key) options_.after_key();
  }

  Entry* existing(uint64_t hash) const {
    Entry* old = database_->table().find(hash, key_);
    if (old != nullptr && !options_.overwrite) throw Unreadable{"the key appears twice"};
    return old;
  }

  void store(uint64_t hash, Entry* old, const Value& value, const KeyPrefix& prefix) {
    const Unobserved unobserved(keyspace_);
    Entry* entry = database_->put(hash, old, key_, value, prefix.expires_at);
    if (prefix.access) entry->set_access(*prefix.access);
    ++loaded_.keys;
  }

  void read_checksum() {
    const uint64_t computed = input_.finish_checksum();
    if (loaded_.version < kFirstChecksummedVersion) return;
    record_offset_ = input_.offset();
    const auto stored = in_.raw<uint64_t>();
    loaded_.checksummed = stored != 0 && options_.verify_checksum;
    if (loaded_.checksummed && stored != computed) {
      throw Unreadable{fmt::format("the checksum is {:016x}, but the bytes before it give {:016x}",
                                   stored, computed)};
    }
  }

  Input& input_;
  Decoder in_;
  Keyspace& keyspace_;
  const LoadOptions& options_;
  int64_t now_ms_;
  uint64_t reservable_keys_;
  Database* database_ = nullptr;
  KeyPrefix prefix_;
  std::string key_;
  bool in_value_ = false;
  uint64_t record_offset_ = 0;
  Loaded loaded_;
};

}  // namespace

std::optional<std::string_view> Loaded::find_aux(std::string_view name) const {
  for (const auto& field : aux) {
    if (field.first == name) return field.second;
  }
  return std::nullopt;
}

bool begins_like_rdb(std::string_view bytes) {
  return bytes.starts_with("REDIS") || bytes.starts_with("VALKEY");
}

Result<Loaded> load(Input& input, Keyspace& keyspace, const LoadOptions& options) {
  return Loader(input, keyspace, options).run();
}

}  // namespace cowbell::rdb
