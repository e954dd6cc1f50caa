// An input is an RDB file, or else a version byte and the records of a RESTORE payload. Checksums
// are not verified, since they would keep nearly every input from the code behind them.

#include "server/formats/rdb/loader.h"
#include "server/formats/rdb/payload.h"
#include "tests/fuzz/require.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {
namespace {

// LZF expands by up to 88, and a one-byte element can take a table slot and a node.
constexpr size_t kMostBytesPerInputByte = 8192;
constexpr size_t kMostFixedBytes = size_t{64} << 10;

void require_restorable(const Value& value, const ValueContext& context) {
  const std::string dumped = rdb::dump_value(value, false);
  const std::optional<rdb::Payload> payload = rdb::Payload::open(dumped);
  require(payload.has_value(), "a dump has the right version and checksum");
  const auto restored = payload->value(context);
  require(restored && (*restored)->value().type == value.type,
          "a value that was accepted can be saved and loaded again");
}

void read_as_file(std::string_view bytes, Keyspace& keyspace) {
  StringSource source(bytes);
  Input input(source, bytes.size());
  const Result<rdb::Loaded> loaded = rdb::load(input, keyspace, {.verify_checksum = false});
  require(
      loaded ? loaded->keys == keyspace.size() : loaded.error().message.starts_with("at offset"),
      "every key is counted, or the error gives an offset");
  for (int number = 0; number < keyspace.database_count(); ++number) {
    Database& database = keyspace.database(number);
    database.table().for_each([&](void* item) {
      require_restorable(static_cast<const Entry*>(item)->value(), keyspace.context());
    });
    database.clear(Freeing::kNow);
  }
}

void read_as_payload(std::string_view bytes, const ValueContext& context) {
  const rdb::Payload payload{bytes.substr(1), static_cast<uint8_t>(bytes[0])};
  if (const auto value = payload.value(context)) require_restorable((*value)->value(), context);
  payload.libraries();
}

}  // namespace
}  // namespace cowbell

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cowbell;
  if (size == 0) return 0;
  static TestKeyspace test;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const size_t before = test.heap.used_bytes();
  test.heap.reset_peak();
  if (rdb::begins_like_rdb(bytes)) {
    read_as_file(bytes, test.keyspace);
  } else {
    read_as_payload(bytes, test.keyspace.context());
  }
  require(test.heap.peak_bytes() - before <= kMostFixedBytes + kMostBytesPerInputByte * size,
          "memory is in proportion to the input");
  require(test.heap.used_bytes() == before, "nothing is left allocated");
  return 0;
}
