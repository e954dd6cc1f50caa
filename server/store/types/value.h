#pragma once

// How every type is stored. A small value is a run of bytes inside its key's own allocation. A
// large one is a Boxed object in the heap. The code for a type reads a Value and changes it
// through a ValueCell, and so knows nothing of keys.

#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#include "server/store/memory/heap_account.h"

namespace cowbell {

class Random;
struct EncodingLimits;

enum class Type : uint8_t { kString, kList, kSet, kSortedSet, kHash, kStream };

enum class Encoding : uint8_t {
  kPlain,   // A string as it was set. With no bytes, also any type's empty value.
  kEdited,  // A string that was changed in part.
  kListpack,
  kTimedListpack,  // Of a hash whose fields may have a TTL.
  kIntset,
  kBoxed,
  kElsewhere,  // Only an Entry has this, and never shows it in a Value.
};

// As the TYPE command gives it.
std::string_view type_name(Type type);

// A large value. It and all its parts are in its own account. Compaction moves the object as
// bytes, so neither it nor its parts may point at it or at its members.
class Boxed {
 public:
  Boxed(const Boxed&) = delete;
  Boxed& operator=(const Boxed&) = delete;

  template <typename Derived, typename... Parameters>
  static Derived* create(Heap& heap, Parameters&&... parameters) {
    auto* boxed =
        new (heap.allocate(sizeof(Derived))) Derived(heap, std::forward<Parameters>(parameters)...);
    boxed->account().adopt(boxed);
    return boxed;
  }
  static void destroy(Boxed* boxed);

  HeapAccount& account() { return account_; }
  size_t bytes() const { return account_.bytes(); }
  Heap& heap() const { return account_.heap(); }

  // As OBJECT ENCODING gives it.
  virtual std::string_view encoding_name() const = 0;
  // About how many blocks destroying it frees.
  virtual size_t free_effort() const = 0;
  virtual Boxed* clone() const = 0;
  // Passes a few hundred of its parts through Heap::move_if_needed, and returns where to go on: 0
  // starts and ends a pass. The value may be changed or replaced between calls, so any cursor
  // must be safe.
  virtual uint64_t compact(uint64_t cursor) = 0;

 protected:
  explicit Boxed(Heap& heap) : account_(heap) {}
  // Frees the parts through account(). It may run on a background thread, and so may do nothing
  // else with the heap.
  virtual ~Boxed() = default;

 private:
  HeapAccount account_;
};

// A view, valid until the value next changes.
struct Value {
  Type type = Type::kString;
  Encoding encoding = Encoding::kPlain;
  std::string_view bytes;  // Unless boxed.
  Boxed* boxed = nullptr;

  static Value of(Type type, Boxed* boxed) { return {type, Encoding::kBoxed, {}, boxed}; }
};

// What building a value takes.
struct ValueContext {
  Heap& heap;
  Random& random;
  const EncodingLimits& limits;
  uint64_t hash_secret;

  // Tables differ in seed, or filling one in another's order would crowd its buckets.
  uint64_t new_table_seed() const;
};

// The place that owns a value.
class ValueCell {
 public:
  virtual ~ValueCell() = default;

  const ValueContext& context() const { return context_; }
  virtual Value value() const = 0;
  // Copies the bytes, which may be the cell's own, or takes the boxed value over. Destroys a boxed
  // value that it replaces.
  virtual void assign(const Value& value) = 0;
  // Replaces `removed` bytes at `offset` of an unboxed value with room for `added`, and returns the
  // start of the value's bytes for writing. Call it even for a change of equal size, since the
  // bytes may first have to leave a page that a child shares.
  virtual char* splice(size_t offset, size_t removed, size_t added) = 0;
  // The boxed value, for changing, or null. It may first have to leave a page that a child shares,
  // which ends the life of every view of it.
  virtual Boxed* writable_boxed() { return value().boxed; }

 protected:
  explicit ValueCell(const ValueContext& context) : context_(context) {}

 private:
  const ValueContext& context_;
};

// A value that has no key yet: one being loaded, or the result of a command that stores.
class DetachedValue final : public ValueCell {
 public:
  DetachedValue(const ValueContext& context, Type type) : ValueCell(context), type_(type) {}
  DetachedValue(const DetachedValue&) = delete;
  DetachedValue& operator=(const DetachedValue&) = delete;
  ~DetachedValue() override;

  Value value() const override { return {type_, encoding_, bytes_, boxed_}; }
  void assign(const Value& value) override;
  char* splice(size_t offset, size_t removed, size_t added) override;
  // Gives up a boxed value, for the caller to store. Unboxed bytes last as long as this does.
  Value release();

 private:
  Type type_;
  Encoding encoding_ = Encoding::kPlain;
  std::string bytes_;
  Boxed* boxed_ = nullptr;
};

}  // namespace cowbell
