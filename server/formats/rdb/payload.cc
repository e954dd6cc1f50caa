#include "server/formats/rdb/payload.h"

#include "common/function_ref.h"
#include "server/formats/io/checksum.h"
#include "server/formats/rdb/value_reader.h"
#include "server/formats/rdb/value_writer.h"

namespace cowbell::rdb {
namespace {

constexpr size_t kPayloadFooterBytes = 10;
constexpr size_t kPayloadBlockBytes = 4096;

std::string make_payload(int version, bool compress, FunctionRef<void(Encoder&)> write_records) {
  StringSink sink;
  Output output(sink, true, kPayloadBlockBytes);
  Encoder out(output, compress);
  write_records(out);
  output.put_raw(static_cast<uint16_t>(version));
  output.put_raw(output.checksum());
  output.flush();
  return std::move(sink.text);
}

}  // namespace

std::string dump_value(const Value& value, bool compress, bool for_valkey) {
  const int version = version_in_dialect(version_for(value), for_valkey);
  return make_payload(version, compress, [&](Encoder& out) {
    const Tag tag = tag_for(value, version);
    out.tag(tag);
    write_value(out, tag, value);
  });
}

std::string dump_libraries(std::span<const std::string> sources, bool compress) {
  return make_payload(kUsualVersion, compress, [&](Encoder& out) {
    for (const std::string& source : sources) {
      out.tag(Tag::kFunction);
      out.string(source);
    }
  });
}

std::optional<Payload> Payload::open(std::string_view bytes, bool verify_checksum) {
  if (bytes.size() < kPayloadFooterBytes) return std::nullopt;
  const std::string_view records = bytes.substr(0, bytes.size() - kPayloadFooterBytes);
  Input footer(bytes.substr(records.size()));
  Decoder in(footer, 0);
  const auto version = in.raw<uint16_t>();
  const auto checksum = in.raw<uint64_t>();
  if (!is_readable_version(version)) return std::nullopt;
  if (verify_checksum && checksum != crc64(0, bytes.substr(0, bytes.size() - sizeof checksum))) {
    return std::nullopt;
  }
  return Payload{records, version};
}

Result<std::unique_ptr<DetachedValue>> Payload::value(const ValueContext& context) const {
  Input input(records);
  Decoder in(input, version);
  try {
    const Tag tag = in.tag();
    auto value = std::make_unique<DetachedValue>(context, type_of(in, tag));
    if (!read_value(in, tag, *value, INT64_MIN)) return fail("the value is empty");
    if (input.remaining() != 0) return fail("bytes follow the value");
    return value;
  } catch (const Unreadable& problem) {
    return fail(problem.reason);
  }
}

Result<std::vector<std::string>> Payload::libraries() const {
  Input input(records);
  Decoder in(input, version);
  std::vector<std::string> sources;
  try {
    while (input.remaining() != 0) {
      if (in.tag() != Tag::kFunction) return fail("given type is not a function");
      sources.emplace_back(in.string());
    }
  } catch (const Unreadable& problem) {
    return fail(problem.reason);
  }
  return sources;
}

}  // namespace cowbell::rdb
