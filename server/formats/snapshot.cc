#include "server/formats/snapshot.h"

#include <fmt/core.h>

#include <cerrno>

#include "server/formats/aof/command_writer.h"
#include "server/formats/rdb/value_writer.h"

namespace cowbell {
namespace {

constexpr uint64_t kWriteBackBytes = uint64_t{4} << 20;
constexpr uint64_t kMostDiskSpared = uint64_t{64} << 20;
constexpr std::string_view kTemporaryPrefix = "temp-";

void write_access(rdb::Encoder& out, const Keyspace& keyspace, const Entry& entry) {
  const KeyspaceSettings& settings = keyspace.settings();
  if (settings.counts_frequency()) {
    out.tag(rdb::Tag::kFrequency);
    out.output().put_byte(keyspace.access().frequency(entry.access()));
  } else if (settings.maxmemory_policy == EvictionPolicy::kAllKeysLru ||
             settings.maxmemory_policy == EvictionPolicy::kVolatileLru) {
    out.tag(rdb::Tag::kIdle);
    out.length(keyspace.access().idle_seconds(entry.access()));
  }
}

void write_rdb_keys(const Keyspace& keyspace, SnapshotWalk& walk, int version, rdb::Encoder& out) {
  using rdb::Tag;
  Output& output = out.output();
  std::vector<bool> announced(keyspace.database_count());
  int selected = -1;
  walk.walk([&](int database, const Entry& entry) {
    if (database != selected) {
      out.tag(Tag::kSelectDatabase);
      out.length(selected = database);
      if (!announced[database]) {
        announced[database] = true;
        out.tag(Tag::kResizeDatabase);
        out.length(walk.size_of(database).keys);
        out.length(walk.size_of(database).timed_keys);
      }
    }
    if (entry.timed()) {
      out.tag(Tag::kExpiryMs);
      output.put_raw(entry.expires_at());
    }
    write_access(out, keyspace, entry);
    const Value value = entry.value();
    const Tag tag = rdb::tag_for(value, version);
    out.tag(tag);
    out.key(entry.key());
    rdb::write_value(out, tag, value);
    return !output.failed();
  });
}

void write_rdb(const Keyspace& keyspace, const SnapshotOptions& options, SnapshotWalk& walk,
               Output& output) {
  using rdb::Tag;
  rdb::Encoder out(output, options.compress);
  const bool with_keys = options.content == SnapshotContent::kAll;
  const int version =
      rdb::version_in_dialect(with_keys ? walk.version() : rdb::kUsualVersion, options.for_valkey);
  output.put(version == rdb::kValkeyVersion ? fmt::format("VALKEY{:03}", version)
                                            : fmt::format("REDIS{:04}", version));
  for (const auto& [name, value] : options.aux) {
    out.tag(Tag::kAux);
    out.key(name);
    out.key(value);
  }
  for (const std::string& source : options.libraries) {
    if (options.content == SnapshotContent::kNothing) break;
    out.tag(Tag::kFunction);
    out.string(source);
  }
  if (with_keys) write_rdb_keys(keyspace, walk, version, out);
  out.tag(Tag::kEnd);
  output.put_raw(output.checksum());
}

// Keeps the dirty pages few, so that the final sync is short and does not hold up the AOF's.
class PacedFile final : public ByteSink {
 public:
  PacedFile(File& file, FileSystem& files, const std::string& folder,
            const SnapshotOptions& options)
      : file_(file), files_(files), folder_(folder), options_(options) {}

  Status write(std::string_view bytes) override {
    if (options_.spare_the_disk) COWBELL_TRY(check_space(bytes.size()));
    COWBELL_TRY(file_.write(bytes));
    size_ += bytes.size();
    if (!options_.incremental_sync || size_ - written_back_ < kWriteBackBytes) return {};
    return file_.write_back(std::exchange(written_back_, size_));
  }

 private:
  Status check_space(size_t wanted) {
    const Result<DiskSpace> space = files_.space(folder_);
    if (!space || space->total == 0) return {};
    const uint64_t spared = std::min(kMostDiskSpared, space->total / 50);
    if (space->available >= spared + wanted) return {};
    return fail_errno("stopped to leave the last of the disk to the AOF", ENOSPC);
  }

  File& file_;
  FileSystem& files_;
  const std::string& folder_;
  const SnapshotOptions& options_;
  uint64_t size_ = 0;
  uint64_t written_back_ = 0;
};

// One huge value is progress too, although no key is finished.
class ReportingSink final : public ByteSink, public SnapshotRunner {
 public:
  ReportingSink(ByteSink& sink, SnapshotRunner& runner) : sink_(sink), runner_(runner) {}

  Status write(std::string_view bytes) override {
    runner_.report(keys_);
    return sink_.write(bytes);
  }
  void report(uint64_t keys) override { runner_.report(keys_ = keys); }
  void give_back(const char* start, size_t size) override { runner_.give_back(start, size); }

 private:
  ByteSink& sink_;
  SnapshotRunner& runner_;
  uint64_t keys_ = 0;
};

}  // namespace

Status write_snapshot(const Keyspace& keyspace, const SnapshotOptions& options,
                      SnapshotRunner& runner, ByteSink& sink) {
  const bool as_rdb = options.format == SnapshotOptions::Format::kRdb;
  ReportingSink reporting(sink, runner);
  SnapshotWalk walk(keyspace, reporting, options.key_delay);
  Output output(reporting, as_rdb && options.checksum);
  if (as_rdb) {
    write_rdb(keyspace, options, walk, output);
  } else {
    aof::write_as_commands(options.libraries, walk, output);
  }
  return output.flush();
}

Status write_snapshot_file(const Keyspace& keyspace, const SnapshotOptions& options,
                           SnapshotRunner& runner, FileSystem& files, const std::string& folder,
                           const std::string& name) {
  const auto file = files.open(folder + "/" + name, FileSystem::Access::kReplace);
  COWBELL_TRY(file);
  PacedFile paced(**file, files, folder, options);
  COWBELL_TRY(write_snapshot(keyspace, options, runner, paced));
  return (*file)->sync();
}

std::string temporary_name(uint64_t serial, std::string_view final_name) {
  return fmt::format("{}{}-{}", kTemporaryPrefix, serial, final_name);
}

std::optional<std::string_view> final_name_of(std::string_view temporary) {
  if (!temporary.starts_with(kTemporaryPrefix)) return std::nullopt;
  temporary.remove_prefix(kTemporaryPrefix.size());
  const size_t digits = temporary.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos || temporary[digits] != '-') {
    return std::nullopt;
  }
  return temporary.substr(digits + 1);
}

}  // namespace cowbell
