#include "server/commands/support/hash_access.h"

#include "server/commands/support/collections.h"
#include "server/core/client.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

LiveHash::LiveHash(const Call& call, const Value& value)
    : hash_(value),
      cutoff_ms_(call.client().is_replayed() || call.keyspace().replaying() ? 0 : call.now_ms()) {}

size_t LiveHash::size() const {
  if (is_live(hash_.earliest_expiry())) return hash_.size();
  size_t live = 0;
  for_each([&](const HashField&) { ++live; });
  return live;
}

std::optional<HashView::Found> LiveHash::find(std::string_view name) const {
  const std::optional<HashView::Found> field = hash_.find(name);
  return field && is_live(field->expires_at) ? field : std::nullopt;
}

void LiveHash::for_each(HashView::Visitor visit) const {
  hash_.for_each([&](const HashField& field) {
    if (is_live(field.expires_at)) visit(field);
  });
}

uint64_t LiveHash::scan(uint64_t cursor, HashView::Visitor visit) const {
  return hash_.scan(cursor, [&](const HashField& field) {
    if (is_live(field.expires_at)) visit(field);
  });
}

void LiveHash::pick(Random& random, HashView::Visitor visit) const {
  for (bool picked = false; !picked;) {
    hash_.pick(random, [&](const HashField& field) {
      picked = is_live(field.expires_at);
      if (picked) visit(field);
    });
  }
}

LiveHash read_hash(const Call& call, std::string_view key) {
  const Value value = read_collection(call, key, Type::kHash);
  if (!call.database().may_expire_fields(value)) return {call, value};
  KeyCell cell(call.database(), key, call.database().peek(key));
  call.database().expire_fields(cell);
  return {call, cell.value()};
}

LiveHash read_hash(const Call& call, std::string_view key, Arguments names) {
  const Value value = read_collection(call, key, Type::kHash);
  if (!call.database().may_expire_fields(value)) return {call, value};
  KeyCell cell(call.database(), key, call.database().peek(key));
  call.database().expire_fields(cell, names, 1);
  return {call, cell.value()};
}

KeyCell open_hash(const Call& call, std::string_view key, Arguments names, size_t stride) {
  KeyCell cell = call.open(key, Type::kHash);
  call.database().expire_fields(cell, names, stride);
  return cell;
}

void hash_shrank(Call& call, const KeyCell& cell, size_t count) {
  call.changed(cell.key(), KeyEvent::kHash, "hdel", count);
  if (HashView(cell.value()).size() == 0) call.remove(cell.key());
}

void reply_field_value(Reply& reply, const std::optional<HashView::Found>& field) {
  if (!field) return reply.null();
  reply.bulk(field->value.text());
}

}  // namespace cowbell
