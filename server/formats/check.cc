#include "server/formats/check.h"

#include <fmt/core.h>

#include <cerrno>

#include "common/random.h"
#include "common/worker.h"
#include "server/formats/aof/manifest.h"
#include "server/formats/aof/replay.h"
#include "server/store/types/encoding_limits.h"

namespace cowbell {
namespace {

constexpr int64_t kDatabasesChecked = 16384;

class Checker {
 public:
  Checker(FileSystem& files, const CheckProgress& progress, const CheckWatcher& watcher)
      : files_(files), progress_(progress), watcher_(watcher) {}

  // A failure with a code is the system's, and one without is the data's.
  Status check(const std::string& path) {
    if (const auto names = files_.list(path)) return check_folder(path, *names);
    const size_t slash = path.rfind('/');
    const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash);
    const std::string name = path.substr(slash + 1);
    if (name.ends_with(".manifest")) return check_manifest(folder, name);

    const auto file = files_.open(path, FileSystem::Access::kRead);
    COWBELL_TRY(file);
    char first = 0;
    COWBELL_TRY((*file)->read({&first, 1}));
    if (name.ends_with(".aof") || first == '*' || first == '#') return check_log(folder, {name});
    COWBELL_TRY((*file)->skip_to(0));
    return check_rdb(**file).map_error([&](const Error& error) {
      return Error{path + ": " + error.message, error.code};
    });
  }

  CheckReport report;

 private:
  Status note_rdb(const rdb::Loaded& loaded) {
    report.rdb_version = loaded.version;
    report.keys = loaded.keys;
    report.libraries = loaded.libraries.size();
    report.checksummed = loaded.checksummed;
    report.modules = loaded.modules;
    return {};
  }

  Status check_rdb(File& file) {
    const Result<uint64_t> size = file.size();
    COWBELL_TRY(size);
    report.bytes = *size;
    Input input(file, *size, [&](uint64_t offset) {
      progress_(offset, *size);
      return Status();
    });
    return rdb::load(input, keyspace_, options_).and_then([this](const rdb::Loaded& loaded) {
      return note_rdb(loaded);
    });
  }

  Status check_folder(const std::string& folder, std::vector<std::string> names) {
    report.is_aof = true;
    std::erase_if(names, [](const std::string& name) {
      return !name.ends_with(".manifest") || name.starts_with("temp-");
    });
    if (names.size() == 1) return check_manifest(folder, names[0]);
    if (names.empty()) return fail(folder + " holds no manifest of an AOF");
    return Failure(Error{folder + " holds several manifests; name the one to check", EINVAL});
  }

  Status check_manifest(const std::string& folder, const std::string& name) {
    report.is_aof = true;
    const std::string path = folder + "/" + name;
    const Result<std::string> text = files_.read_whole(path, aof::Manifest::kMaxBytes);
    COWBELL_TRY(text);
    const Result<aof::Manifest> manifest = aof::Manifest::parse(*text);
    if (!manifest) return fail(path + ": " + manifest.error().message);
    return check_log(folder, manifest->live_names());
  }

  Status check_log(const std::string& folder, const std::vector<std::string>& names) {
    report.is_aof = true;
    const aof::Replayer replayer{
        .keyspace = keyspace_,
        .base_options = options_,
        .base_loaded = [this](const rdb::Loaded& base) { return note_rdb(base); },
        .file_begins = [] {},
        .apply =
            [this](Arguments words) {
              if (watcher_.on_command) watcher_.on_command(words);
              return Status();
            },
        .progress =
            [this](uint64_t done, uint64_t total) {
              progress_(done, total);
              return Status();
            },
    };
    const Result<aof::Replayed> replayed = aof::replay(files_, folder, names, replayer);
    COWBELL_TRY(replayed);
    report.bytes = replayed->bytes;
    report.commands = replayed->commands;
    if (const auto& torn = replayed->torn) {
      report.verdict = CheckReport::Verdict::kTorn;
      report.problem =
          fmt::format("{}/{}: at offset {}: it ends in {}, of {} bytes", folder, torn->name,
                      torn->tail.offset, torn->tail.what, torn->size - torn->tail.offset);
    }
    return {};
  }

  FileSystem& files_;
  const CheckProgress& progress_;
  const CheckWatcher& watcher_;
  const rdb::LoadOptions options_{
      .keep_expired = true, .keys_only = true, .on_foreign_key = watcher_.on_foreign_key};
  Heap heap_;
  Random random_{secure_random()};
  EncodingLimits limits_;
  KeyspaceSettings settings_{.databases = kDatabasesChecked};
  std::unique_ptr<Worker> worker_ = start_worker_thread("lazy-free");
  Keyspace keyspace_{settings_, {heap_, random_, limits_, secure_random()}, *worker_};
};

}  // namespace

Result<CheckReport> check_stored_data(FileSystem& files, const std::string& path,
                                      const CheckProgress& progress, const CheckWatcher& watcher) {
  Checker checker(files, progress, watcher);
  if (const Status checked = checker.check(path); !checked) {
    if (checked.error().code != 0) return Failure(checked.error());
    checker.report.verdict = CheckReport::Verdict::kUnusable;
    checker.report.problem = checked.error().message;
  }
  return checker.report;
}

}  // namespace cowbell
