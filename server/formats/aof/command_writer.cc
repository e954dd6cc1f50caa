#include "server/formats/aof/command_writer.h"

#include <initializer_list>

#include "server/formats/rdb/payload.h"
#include "server/store/types/hash.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/sorted_set.h"
#include "server/store/types/stream.h"
#include "server/store/types/string_value.h"

namespace cowbell::aof {
namespace {

constexpr size_t kItemsPerCommand = 64;
constexpr size_t kLargestRestoredStream = size_t{512} << 20;

// Whether an entry that has been deleted or trimmed is still pending, which XCLAIM cannot recreate.
bool awaits_missing_entries(const StreamView& stream) {
  bool awaits = false;
  stream.groups().for_each([&](const StreamGroup& group) {
    group.pending.for_each([&](const PendingEntry& entry) { awaits |= !stream.find(entry.id); });
  });
  return awaits;
}

class CommandWriter {
 public:
  using Words = std::initializer_list<std::string_view>;

  explicit CommandWriter(Output& output) : output_(output) {}

  void command(Words words) {
    header('*', words.size());
    put(words);
  }

  void write(const Entry& entry) {
    key_ = entry.key();
    const Value value = entry.value();
    switch (value.type) {
      case Type::kString: command({"SET", key_, string_of(value)}); break;
      case Type::kList: write_elements("RPUSH", ListView(value)); break;
      case Type::kSet: write_elements("SADD", SetView(value)); break;
      case Type::kSortedSet: write_sorted_set(SortedSetView(value)); break;
      case Type::kHash: write_hash(HashView(value)); break;
      case Type::kStream: write_stream(value); break;
    }
    if (entry.timed()) command({"PEXPIREAT", key_, NumberText(entry.expires_at())});
  }

 private:
  void header(char kind, size_t number) {
    output_.put_byte(kind);
    output_.put(NumberText(static_cast<int64_t>(number)));
    output_.put("\r\n");
  }
  void put(Words words) {
    for (const std::string_view word : words) {
      header('$', word.size());
      output_.put(word);
      output_.put("\r\n");
    }
  }

  // Adds an item to a run of commands. `left` counts down the items, this one included.
  void item(std::string_view name, size_t& left, Words words) {
    if (left_in_command_ == 0) {
      left_in_command_ = std::min(left, kItemsPerCommand);
      header('*', 2 + left_in_command_ * words.size());
      put({name, key_});
    }
    put(words);
    --left_in_command_;
    --left;
  }

  template <typename View>
  void write_elements(std::string_view name, const View& view) {
    size_t left = view.size();
    view.for_each([&](std::string_view element) { item(name, left, {element}); });
  }

  void write_sorted_set(const SortedSetView& sorted_set) {
    size_t left = sorted_set.size();
    sorted_set.for_each([&](const ScoredMember& scored) {
      item("ZADD", left, {NumberText(scored.score), scored.member});
    });
  }

  void write_hash(const HashView& hash) {
    size_t left = hash.size();
    hash.for_each([&](const HashField& field) { item("HMSET", left, {field.name, field.value}); });
    if (hash.timed_size() == 0) return;
    hash.for_each([&](const HashField& field) {
      if (field.expires_at == kNoExpiry) return;
      command({"HPEXPIREAT", key_, NumberText(field.expires_at), "FIELDS", "1", field.name});
    });
  }

  void write_stream(const Value& value) {
    const StreamView stream(value);
    if (value.boxed->bytes() <= kLargestRestoredStream && awaits_missing_entries(stream)) {
      return command({"RESTORE", key_, "0", rdb::dump_value(value, true)});
    }
    stream.walk({}, StreamId::max(), Direction::kForward, [&](const StreamEntry& entry) {
      header('*', 3 + 2 * entry.field_count);
      put({"XADD", key_, entry.id.text()});
      entry.for_each_word([&](std::string_view word) { put({word}); });
      return true;
    });
    // No command only creates a stream.
    if (stream.size() == 0) command({"XADD", key_, "MAXLEN", "0", "0-1", "x", "y"});
    const StreamHistory& history = stream.history();
    // XSETID refuses a count outside these bounds, which RESTORE or an overflow can leave.
    const auto added = std::clamp<uint64_t>(history.entries_added, stream.size(), INT64_MAX);
    command({"XSETID", key_, history.last_id.text(), "ENTRIESADDED", std::to_string(added),
             "MAXDELETEDID", history.max_deleted_id.text()});
    stream.groups().for_each([&](const StreamGroup& group) { write_group(group); });
    const StreamIdempotence& idempotence = stream.idempotence();
    if (!idempotence.in_use()) return;
    command({"XCFGSET", key_, "IDMP-DURATION", NumberText(idempotence.limits.seconds),
             "IDMP-MAXSIZE", NumberText(idempotence.limits.per_producer)});
    idempotence.records().for_each([&](const StreamIdempotence::Record& record) {
      command({"XIDMPRECORD", key_, record.producer(), record.message(), record.id.text()});
    });
  }

  void write_group(const StreamGroup& group) {
    command({"XGROUP", "CREATE", key_, group.name(), group.position.last_delivered.text(),
             "ENTRIESREAD", NumberText(group.position.entries_read)});
    group.consumers.for_each([&](const StreamConsumer& consumer) {
      command({"XGROUP", "CREATECONSUMER", key_, group.name(), consumer.name()});
    });
    for (size_t rank = 0, released = group.released_count(); rank < released; ++rank) {
      const PendingEntry& entry = *group.find_pending(group.by_idleness[rank].id);
      command({"XNACK", key_, group.name(), "FAIL", "IDS", "1", entry.id.text(), "RETRYCOUNT",
               std::to_string(entry.deliveries), "FORCE"});
    }
    group.pending.for_each([&](const PendingEntry& entry) {
      if (entry.is_released()) return;
      command({"XCLAIM", key_, group.name(), entry.consumer(), "0", entry.id.text(), "TIME",
               NumberText(entry.delivered_ms), "RETRYCOUNT", std::to_string(entry.deliveries),
               "JUSTID", "FORCE"});
    });
  }

  Output& output_;
  std::string_view key_;
  size_t left_in_command_ = 0;
};

}  // namespace

void write_as_commands(std::span<const std::string> libraries, SnapshotWalk& walk, Output& output) {
  CommandWriter writer(output);
  for (const std::string& source : libraries) writer.command({"FUNCTION", "LOAD", source});
  int selected = -1;
  walk.walk([&](int database, const Entry& entry) {
    if (std::exchange(selected, database) != database) {
      writer.command({"SELECT", NumberText(int64_t{database})});
    }
    writer.write(entry);
    return !output.failed();
  });
}

}  // namespace cowbell::aof
