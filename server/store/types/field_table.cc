#include "server/store/types/field_table.h"

namespace cowbell {
namespace {

void write_field_item(FieldTable& fields, uint64_t hash, FieldItem* old, const HashField& field) {
  HeapAccount& account = fields.account();
  const size_t size = FieldItem::size_for(field);
  if (old == nullptr) {
    auto* item = new (account.allocate(size)) FieldItem(field);
    return fields.table.insert(account, hash, item, field.deadline);
  }
  const int64_t old_deadline = old->deadline();
  const bool in_place =
      rounded_size(size) == rounded_size(old->size()) && !fields.heap().is_shared(old);
  auto* item = new (in_place ? old : account.allocate(size)) FieldItem(field);
  if (in_place && field.deadline == old_deadline) return;
  fields.table.replace(account, hash, old, item, field.deadline);
  if (!in_place) account.free(old);
}

}  // namespace

FieldItem::FieldItem(const HashField& field)
    : timed_(field.deadline != kNoDeadline), apart_(keeps_apart(field.value)) {
  char* out = counted_string::write(reinterpret_cast<char*>(this + 1), field.name);
  if (apart_) {
    set_part(field.value.data());
    const auto size = static_cast<uint32_t>(field.value.size());
    std::memcpy(out + sizeof(char*), &size, sizeof size);
    out += kReferenceBytes;
  } else {
    out = counted_string::write(out, field.value);
  }
  if (timed_) std::memcpy(out, &field.deadline, sizeof field.deadline);
}

bool store_field(FieldTable& fields, HashField field) {
  HeapAccount& account = fields.account();
  const uint64_t hash = fields.table.hash(field.name);
  FieldItem* old = fields.table.find(hash, field.name);
  if (field.deadline == HashEditor::kKeepDeadline) {
    field.deadline = old != nullptr ? old->deadline() : kNoDeadline;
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

void set_field_deadline(FieldTable& fields, std::string_view name, int64_t deadline) {
  const uint64_t hash = fields.table.hash(name);
  FieldItem* old = fields.table.find(hash, name);
  if (old->part() != nullptr)
    return write_field_item(fields, hash, old, {name, old->value(), deadline});
  const std::string value(old->value());
  write_field_item(fields, hash, old, {name, value, deadline});
}

}  // namespace cowbell
