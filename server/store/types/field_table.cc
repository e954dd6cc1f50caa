#include "server/store/types/field_table.h"

namespace cowbell {
namespace {

void write_field_item(FieldTable& fields, uint64_t hash, FieldItem* old, const HashField& field) {
  HeapAccount& account = fields.account();
  const size_t size = FieldItem::size_for(field);
  if (old == nullptr) {
    auto* item = new (account.allocate(size)) FieldItem(field);
    return fields.table.insert(account, hash, item, field.expires_at);
  }
  const int64_t old_expiry = old->expires_at();
  const bool in_place =
      rounded_size(size) == rounded_size(old->size()) && !fields.heap().is_shared(old);
  auto* item = new (in_place ? old : account.allocate(size)) FieldItem(field);
  if (in_place && field.expires_at == old_expiry) return;
  fields.table.replace(account, hash, old, item, field.expires_at);
  if (!in_place) account.free(old);
}

}  // namespace

FieldItem::FieldItem(const HashField& field)
    : timed_(field.expires_at != kNoExpiry), apart_(keeps_apart(field.value)) {
  char* out = counted_string::write(reinterpret_cast<char*>(this + 1), field.name);
  if (apart_) {
    set_part(field.value.data());
    const auto size = static_cast<uint32_t>(field.value.size());
    std::memcpy(out + sizeof(char*), &size, sizeof size);
    out += kReferenceBytes;
  } else {
    out = counted_string::write(out, field.value);
  }
  if (timed_) std::memcpy(out, &field.expires_at, sizeof field.expires_at);
}

bool store_field(FieldTable& fields, HashField field) {
  HeapAccount& account = fields.account();
  const uint64_t hash = fields.table.hash(field.name);
  FieldItem* old = fields.table.find(hash, field.name);
  if (field.expires_at == HashEditor::kKeepExpiry) {
    field.expires_at = old != nullptr ? old->expires_at() : kNoExpiry;
  }
  char* old_part = old != nullptr ? old->part() : nullptr;
  if (FieldItem::keeps_apart(field.value)) {
    const size_t size = field.value.size();
    void* part = old_part != nullptr ? account.resize(old_part, 0, size) : account.allocate(size);
    field.value = {static_cast<char*>(std::memcpy(part, field.value.data(), size)), size};
  } else if (old_part != nullptr) {
    account.free(old_part);
  }
  write_field_item(fields, hash, old, field);
  return old == nullptr;
}

void set_field_expiry(FieldTable& fields, std::string_view name, int64_t expires_at) {
  const uint64_t hash = fields.table.hash(name);
  FieldItem* old = fields.table.find(hash, name);
  if (old->part() != nullptr)
    return write_field_item(fields, hash, old, {name, old->value(), expires_at});
  const std::string value(old->value());
  write_field_item(fields, hash, old, {name, value, expires_at});
}

}  // namespace cowbell
