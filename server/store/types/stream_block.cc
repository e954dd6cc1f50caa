#include "server/store/types/stream_block.h"

#include <cstring>

namespace cowbell {
namespace {

constexpr int64_t kDeletedEntry = 1;
constexpr int64_t kSharesNames = 2;

int64_t read_stream_integer(const char*& element) { return packed_entry::read(element).integer(); }

struct BlockHead {
  explicit BlockHead(const Listpack& listpack) : names(packed_entry::skip(listpack.first(), 2)) {
    name_count = read_stream_integer(names);
    entries = packed_entry::skip(names, name_count + 1);
  }

  const char* names;
  size_t name_count;
  const char* entries;
};

struct ParsedStreamEntry {
  ParsedStreamEntry(const BlockHead& head, StreamId base, const char* element) {
    flags = read_stream_integer(element);
    entry.id.ms = base.ms + read_stream_integer(element);
    entry.id.sequence = base.sequence + read_stream_integer(element);
    const bool shares_names = (flags & kSharesNames) != 0;
    entry.shared_names = shares_names ? head.names : nullptr;
    entry.field_count = shares_names ? head.name_count : read_stream_integer(element);
    entry.fields = element;
  }

  bool is_live() const { return (flags & kDeletedEntry) == 0; }
  const char* end() const {
    return packed_entry::skip(entry.fields,
                              entry.field_count * (entry.shared_names != nullptr ? 1 : 2) + 1);
  }

  int64_t flags;
  StreamEntry entry;
};

const char* stream_entry_before(const char* element) {
  element = packed_entry::before(element);
  for (int64_t left = packed_entry::peek(element).integer(); left > 0; --left) {
    element = packed_entry::before(element);
  }
  return element;
}

// Replaces bytes of a listpack that has a heap block to itself, and returns the room for writing.
char* splice_stream_block(HeapAccount& account, StreamBlock& block, size_t offset, size_t removed,
                          size_t added, size_t new_elements) {
  const size_t old_size = block.listpack().bytes().size();
  const size_t elements = block.listpack().size() + new_elements;
  const size_t size = old_size - removed + added;
  char* const old = block.bytes;
  if (rounded_size(size) != rounded_size(old_size) || account.heap().is_shared(old)) {
    block.bytes = static_cast<char*>(std::memcpy(account.allocate(size), old, offset));
  }
  if (block.bytes != old || added != removed) {
    std::memmove(block.bytes + offset + added, old + offset + removed, old_size - offset - removed);
  }
  if (block.bytes != old) account.free(old);
  write_listpack_frame(block.bytes, size, elements);
  return block.bytes + offset;
}

void set_stream_block_counts(HeapAccount& account, StreamBlock& block, int64_t live,
                             int64_t deleted) {
  const char* first = block.listpack().first();
  char* out = splice_stream_block(
      account, block, Listpack::kHeaderBytes, packed_entry::skip(first, 2) - first,
      packed_entry::size_for(Element(live)) + packed_entry::size_for(Element(deleted)), 0);
  packed_entry::write(packed_entry::write(out, Element(live)), Element(deleted));
}

// Reads a valid listpack that may be no block. Once something is wrong it gives only zeros.
class StreamBlockChecker {
 public:
  explicit StreamBlockChecker(const Listpack& listpack)
      : next_(listpack.first()), end_(listpack.end()) {}

  bool sound() const { return sound_; }
  bool has_more() const { return sound_ && next_ != end_; }
  void expect(bool condition) { sound_ = sound_ && condition; }
  int64_t integer() {
    expect(has_more() && packed_entry::peek(next_).is_integer());
    return sound_ ? read_stream_integer(next_) : 0;
  }
  int64_t count() {
    const int64_t value = integer();
    expect(value >= 0 && value <= UINT32_MAX);
    return sound_ ? value : 0;
  }
  // Only in their one-byte form, since they are changed in place.
  int64_t flags() {
    expect(static_cast<uint8_t>(*next_) <= (kDeletedEntry | kSharesNames));
    return integer();
  }
  void skip(int64_t elements) {
    for (; elements > 0 && has_more(); --elements) next_ = packed_entry::skip(next_);
    expect(elements == 0);
  }

 private:
  const char* next_;
  const char* end_;
  bool sound_ = true;
};

}  // namespace

void StreamEntry::for_each_word(FunctionRef<void(std::string_view)> visit) const {
  const char* name = shared_names;
  const char* value = fields;
  for (size_t field = 0; field < field_count; ++field) {
    visit(packed_entry::read(name != nullptr ? name : value).text());
    visit(packed_entry::read(value).text());
  }
}

StreamBlock StreamBlock::create(HeapAccount& account, StreamId id, Arguments fields) {
  ListpackBuilder head;
  for (const size_t count : {size_t{0}, size_t{0}, fields.size() / 2})
    head.append(static_cast<int64_t>(count));
  for (size_t name = 0; name < fields.size(); name += 2) head.append(fields[name]);
  head.append(int64_t{0});
  StreamBlock block = copy_of(account, id, id, head.finish());
  block.append(account, id, fields);
  return block;
}

StreamBlock StreamBlock::copy_of(HeapAccount& account, StreamId base, StreamId last,
                                 std::string_view listpack) {
  char* bytes = static_cast<char*>(account.allocate(listpack.size()));
  listpack.copy(bytes, listpack.size());
  return {base, last, bytes};
}

bool StreamBlock::is_valid(std::string_view listpack) {
  if (!Listpack::is_valid(listpack)) return false;
  StreamBlockChecker checker{Listpack(listpack)};
  int64_t live = checker.count();
  int64_t deleted = checker.count();
  const int64_t names = checker.count();
  checker.skip(names);
  checker.expect(checker.integer() == 0);
  while (checker.has_more()) {
    const int64_t flags = checker.flags();
    --((flags & kDeletedEntry) != 0 ? deleted : live);
    checker.integer();
    checker.integer();
    const bool shares_names = (flags & kSharesNames) != 0;
    const int64_t words = shares_names ? names : 2 * checker.count();
    checker.skip(words);
    checker.expect(words > 0 && checker.integer() == words + (shares_names ? 3 : 4));
  }
  return checker.sound() && live == 0 && deleted == 0;
}

Listpack StreamBlock::listpack() const {
  uint32_t size = 0;
  std::memcpy(&size, bytes, sizeof size);
  return Listpack({bytes, size});
}

size_t StreamBlock::live() const { return packed_entry::peek(listpack().first()).integer(); }

size_t StreamBlock::deleted() const {
  return packed_entry::peek(packed_entry::skip(listpack().first())).integer();
}

StreamId StreamBlock::final_id() const {
  return ParsedStreamEntry(BlockHead(listpack()), base, stream_entry_before(listpack().end()))
      .entry.id;
}

bool StreamBlock::walk(Direction direction, Visitor visit) const {
  const BlockHead head(listpack());
  const bool forward = direction == Direction::kForward;
  const char* const stop = forward ? listpack().end() : head.entries;
  for (const char* element = forward ? head.entries : listpack().end(); element != stop;) {
    if (!forward) element = stream_entry_before(element);
    const ParsedStreamEntry parsed(head, base, element);
    if (parsed.is_live() && !visit(parsed.entry)) return false;
    if (forward) element = parsed.end();
  }
  return true;
}

void StreamBlock::append(HeapAccount& account, StreamId id, Arguments fields) {
  const BlockHead head(listpack());
  bool shares_names = head.name_count == fields.size() / 2;
  const char* name = head.names;
  for (size_t field = 0; shares_names && field < fields.size(); field += 2) {
    shares_names = packed_entry::read(name).text().view() == fields[field];
  }
  const size_t elements = shares_names ? 3 + fields.size() / 2 : 4 + fields.size();
  const auto for_each_element = [&](auto visit) {
    visit(Element(shares_names ? kSharesNames : 0));
    visit(Element(static_cast<int64_t>(id.ms - base.ms)));
    visit(Element(static_cast<int64_t>(id.sequence - base.sequence)));
    if (!shares_names) visit(Element(static_cast<int64_t>(fields.size() / 2)));
    for (size_t word = 0; word < fields.size(); ++word) {
      if (!shares_names || word % 2 == 1) visit(Element::packed(fields[word]));
    }
    visit(Element(static_cast<int64_t>(elements)));
  };

  size_t added = 0;
  for_each_element([&](const Element& element) { added += packed_entry::size_for(element); });
  char* out = splice_stream_block(account, *this, listpack().end() - bytes, 0, added, elements + 1);
  for_each_element([&](const Element& element) { out = packed_entry::write(out, element); });
  set_stream_block_counts(account, *this, static_cast<int64_t>(live() + 1),
                          static_cast<int64_t>(deleted()));
  last_live = id;
}

size_t StreamBlock::erase(HeapAccount& account, StreamId first, StreamId last, size_t most) {
  bytes = static_cast<char*>(
      account.resize(bytes, listpack().bytes().size(), listpack().bytes().size()));
  const BlockHead head(listpack());
  size_t erased = 0;
  bool erased_last = false;
  for (const char* element = head.entries; element != listpack().end() && erased < most;) {
    const ParsedStreamEntry parsed(head, base, element);
    if (parsed.is_live() && parsed.entry.id > last) break;
    if (parsed.is_live() && parsed.entry.id >= first) {
      // Flags are a small integer, whose lowest bit is that of its first byte.
      bytes[element - bytes] |= kDeletedEntry;
      erased_last = parsed.entry.id == last_live;
      ++erased;
    }
    element = parsed.end();
  }
  set_stream_block_counts(account, *this, static_cast<int64_t>(live() - erased),
                          static_cast<int64_t>(deleted() + erased));
  if (erased_last) {
    walk(Direction::kBackward, [&](const StreamEntry& entry) {
      last_live = entry.id;
      return false;
    });
  }
  return erased;
}

}  // namespace cowbell
