#include <cmath>

#include "server/commands/support/collections.h"
#include "server/commands/support/hash_access.h"
#include "server/commands/support/scan.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

std::optional<HashView::Found> read_one_field(const Call& call) {
  return read_hash(call, call[1], call.words().subspan(2, 1)).find(call[2]);
}

template <bool kCountsNew>
void hash_set(Call& call) {
  if (call.size() % 2 != 0) call.refuse_arity();
  KeyCell cell = open_hash(call, call[1], call.words().subspan(2), 2);
  HashEditor hash(cell);
  int64_t added = 0;
  for (size_t i = 2; i < call.size(); i += 2) added += hash.set(call[i], call[i + 1]) ? 1 : 0;
  call.changed(call[1], KeyEvent::kHash, "hset", call.size() / 2 - 1);
  if (!kCountsNew) return call.reply().ok();
  call.reply().integer(added);
}

void hash_set_if_new(Call& call) {
  KeyCell cell = open_hash(call, call[1], call.words().subspan(2, 1));
  if (LiveHash(call, cell.value()).find(call[2])) return call.reply().integer(0);
  HashEditor(cell).set(call[2], call[3]);
  call.changed(call[1], KeyEvent::kHash, "hset");
  call.reply().integer(1);
}

void hash_delete(Call& call) {
  const Arguments names = call.words().subspan(2);
  KeyCell cell = open_hash(call, call[1], names);
  HashEditor hash(cell);
  int64_t erased = 0;
  for (const std::string_view name : names) erased += hash.erase(name) ? 1 : 0;
  if (erased != 0) hash_shrank(call, cell, erased);
  call.reply().integer(erased);
}

void hash_increment(Call& call) {
  const int64_t increment = to_integer(call[3]);
  KeyCell cell = open_hash(call, call[1], call.words().subspan(2, 1));
  const std::optional<HashView::Found> field = LiveHash(call, cell.value()).find(call[2]);
  const std::optional<int64_t> old = field ? field->value.to_integer() : 0;
  if (!old) refuse("hash value is not an integer");
  int64_t sum = 0;
  if (__builtin_add_overflow(*old, increment, &sum))
    refuse("increment or decrement would overflow");
  HashEditor(cell).set(call[2], NumberText(sum), field ? field->expires_at : kNoExpiry);
  call.changed(call[1], KeyEvent::kHash, "hincrby");
  call.reply().integer(sum);
}

void hash_increment_by_float(Call& call) {
  const std::optional<long double> increment = parse_long_double(call[3]);
  if (!increment) refuse("value is not a valid float");
  if (std::isinf(*increment)) refuse("value is NaN or Infinity");
  KeyCell cell = open_hash(call, call[1], call.words().subspan(2, 1));
  const std::optional<HashView::Found> field = LiveHash(call, cell.value()).find(call[2]);
  const std::optional<long double> old = field ? parse_long_double(field->value.text()) : 0;
  if (!old) refuse("hash value is not a float");
  if (!std::isfinite(*old + *increment)) refuse("increment would produce NaN or Infinity");

  const std::string sum = format_long_double(*old + *increment);
  const int64_t expiry = field ? field->expires_at : kNoExpiry;
  HashEditor(cell).set(call[2], sum, expiry);
  call.changed(call[1], KeyEvent::kHash, "hincrbyfloat");
  // Another machine might round differently.
  call.log_as({"HSET", call[1], call[2], sum});
  if (expiry != kNoExpiry)
    call.log_as({"HPEXPIREAT", call[1], NumberText(expiry), "FIELDS", "1", call[2]});
  call.reply().bulk(sum);
}

void hash_get(Call& call) { reply_field_value(call.reply(), read_one_field(call)); }

void hash_get_each(Call& call) {
  const Arguments names = call.words().subspan(2);
  const LiveHash hash = read_hash(call, call[1], names);
  call.reply().array(names.size());
  for (const std::string_view name : names) reply_field_value(call.reply(), hash.find(name));
}

void hash_contains(Call& call) { call.reply().integer(read_one_field(call) ? 1 : 0); }

void hash_value_length(Call& call) {
  const std::optional<HashView::Found> field = read_one_field(call);
  call.reply().integer(field ? static_cast<int64_t>(field->value.text().view().size()) : 0);
}

void hash_size(Call& call) {
  call.reply().integer(static_cast<int64_t>(read_hash(call, call[1]).size()));
}

template <bool kNames, bool kValues>
void hash_list(Call& call) {
  const LiveHash hash = read_hash(call, call[1]);
  Reply& reply = call.reply();
  reply.aggregate(kNames && kValues ? Reply::Aggregate::kMap : Reply::Aggregate::kArray,
                  hash.size());
  hash.for_each([&](const HashField& field) {
    if (kNames) reply.bulk(field.name);
    if (kValues) reply.bulk(field.value);
  });
}

void hash_random(Call& call) {
  Reply& reply = call.reply();
  if (call.size() == 2) {
    const LiveHash hash = read_hash(call, call[1]);
    if (hash.size() == 0) return reply.null();
    return hash.pick(call.context().random,
                     [&](const HashField& field) { reply.bulk(field.name); });
  }
  const RandomCount wanted(call, "withvalues");
  reply_random(
      call, read_hash(call, call[1]), wanted, [](const HashField& field) { return field.name; },
      [&](const HashField& field) {
        if (wanted.pairs) begin_listed_pair(reply);
        reply.bulk(field.name);
        if (wanted.pairs) reply.bulk(field.value);
      });
}

void hash_scan(Call& call) {
  const uint64_t first = to_cursor(call[2]);
  const std::optional<Value> value = call.read(call[1], Type::kHash);
  if (!value) return reply_finished_scan(call.reply());
  const LiveHash hash(call, *value);
  Scan scan(call, 3);
  scan.run(first, [&](uint64_t cursor) {
    return hash.scan(cursor, [&](const HashField& field) {
      if (!scan.admits(field.name)) return;
      scan.add(field.name);
      if (!scan.names_only()) scan.add(field.value);
    });
  });
}

}  // namespace

CommandFamily hashes_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"hset", hash_set<true>, -4, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Sets fields of a hash, and counts the new ones."},
    {"hmset", hash_set<false>, -4, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyUpdate)}, "Sets fields of a hash."},
    {"hsetnx", hash_set_if_new, 4, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyInsert)}, "Sets a field that does not exist."},
    {"hdel", hash_delete, -3, kWrite | kFast, kAclHash, {key_at(1, kKeyRW | kKeyDelete)}, "Deletes fields of a hash."},
    {"hincrby", hash_increment, 4, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Adds an integer to a field's value."},
    {"hincrbyfloat", hash_increment_by_float, 4, kWrite | kDenyOom | kFast, kAclHash, {key_at(1, kKeyRW | kKeyAccess | kKeyUpdate)}, "Adds a real number to a field's value."},
    {"hget", hash_get, 3, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives a field's value."},
    {"hmget", hash_get_each, -3, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the values of several fields."},
    {"hexists", hash_contains, 3, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO)}, "Tells whether a hash has a field."},
    {"hstrlen", hash_value_length, 3, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO)}, "Gives the length of a field's value."},
    {"hlen", hash_size, 2, kReadOnly | kFast, kAclHash, {key_at(1, kKeyRO)}, "Counts the fields of a hash."},
    {"hkeys", hash_list<true, false>, 2, kReadOnly, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the names of all the fields."},
    {"hvals", hash_list<false, true>, 2, kReadOnly, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the values of all the fields."},
    {"hgetall", hash_list<true, true>, 2, kReadOnly, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives all the fields with their values."},
    {"hrandfield", hash_random, -2, kReadOnly, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Gives fields chosen at random."},
    {"hscan", hash_scan, -3, kReadOnly, kAclHash, {key_at(1, kKeyRO | kKeyAccess)}, "Goes through the fields of a hash, a few at a time."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
