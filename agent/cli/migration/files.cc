// Examines a server's files with the code that Cowbell would load them with.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "agent/cli/migration/report.h"
#include "server/config/config.h"
#include "server/config/config_text.h"
#include "server/config/settings.h"
#include "server/formats/check.h"
#include "server/formats/rdb/loader.h"

namespace cowbell::agent {
namespace {

namespace fs = std::filesystem;

class FilesExaminer {
 public:
  Status examine(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error) return fail_errno("cannot read " + path.string(), error.value());
    if (!seen_.insert(real).second) return {};
    if (fs::is_directory(real)) return holds_aof(real) ? check_data(path) : check_folder(path);
    if (path.extension() == ".acl") return check_users(path);
    std::string start(6, '\0');
    std::ifstream(real).read(start.data(), std::ssize(start));
    const bool is_data = rdb::begins_like_rdb(start) || start[0] == '*' ||
                         path.extension() == ".rdb" || path.extension() == ".aof" ||
                         path.extension() == ".manifest";
    return is_data ? check_data(path) : check_configuration(path);
  }

  MigrationReport report;

 private:
  using Weight = MigrationFinding::Weight;

  static bool holds_aof(const fs::path& folder) {
    std::error_code ignored;
    const fs::directory_iterator files(folder, ignored);
    return std::any_of(begin(files), end(files),
                       [](const auto& file) { return file.path().extension() == ".manifest"; });
  }

  Status check_folder(const fs::path& folder) {
    std::set<fs::path> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const fs::path& path = entry.path();
      const std::string kind = path.extension();
      if (path.filename() == "nodes.conf") {
        report.add(
            {Weight::kObstacle, "cluster", path, "these are the files of one node of a cluster"});
      } else if (entry.is_directory()
                     ? holds_aof(path)
                     : kind == ".conf" || kind == ".acl" || kind == ".rdb" || kind == ".aof") {
        if (path.filename() != "sentinel.conf") found.insert(path);
      }
    }
    if (found.empty())
      return fail(folder.string() + " holds no configuration, ACL, RDB or AOF file");
    for (const fs::path& path : found) COWBELL_TRY(examine(path));
    return {};
  }

  Status check_configuration(const fs::path& path) {
    Settings settings;
    Config config(settings);
    config.on_bad_line([&](const std::string& message) {
      const size_t end = message.find(": ");
      report.add({Weight::kObstacle, "directive", message.substr(0, end), message.substr(end + 2)});
    });
    const std::string name = fs::absolute(path);
    COWBELL_TRY(config.load(std::vector<std::string_view>{name}));
    for (const std::string& inert : config.without_effect())
      report.add({Weight::kNote, "directive", inert, "it has no effect in Cowbell"});
    for (const DeferredLine& line : settings.security.users)
      report.check_user(line.values[0],
                        std::vector<std::string_view>(line.values.begin() + 1, line.values.end()));

    // Where the server was started is not known, so a relative `dir` counts from the file.
    const fs::path folder = fs::path(name).parent_path() / settings.process.dir;
    const PersistenceSettings& persistence = settings.persistence;
    const std::string& users = settings.security.aclfile;
    if (!users.empty())
      follow("acl", folder / users, [&](const fs::path& file) { return check_users(file); });
    if (!persistence.appendonly && persistence.save.empty() &&
        !fs::exists(folder / persistence.dbfilename))
      return {};
    follow("data",
           folder / (persistence.appendonly ? persistence.appenddirname : persistence.dbfilename),
           [&](const fs::path& file) { return examine(file); });
    return {};
  }

  template <typename Check>
  void follow(std::string_view kind, const fs::path& path, Check check) {
    if (const Status checked = check(path.lexically_normal()); !checked)
      report.add({Weight::kUnchecked, kind, path.lexically_normal(), checked.error().message});
  }

  Status check_users(const fs::path& path) {
    const Result<std::string> text = read_config_file(path);
    COWBELL_TRY(text);
    if (!seen_users_.insert(fs::canonical(path)).second) return {};
    for (const std::string_view line : split_lines(*text)) {
      if (!is_blank_or_comment(line)) report.check_user_line(line);
    }
    return {};
  }

  Status check_data(const fs::path& path) {
    const CheckWatcher watcher{
        .on_command = [&](Arguments words) { ++logged_[to_lower(words[0])]; },
        .on_foreign_key = [&](std::string_view type, std::string_view key,
                              int database) { report.count_key(type, key, database); }};
    const Result<CheckReport> checked = check_stored_data(
        real_file_system(), path, [](uint64_t, uint64_t) {}, watcher);
    COWBELL_TRY(checked);
    for (const auto& [name, calls] : std::exchange(logged_, {})) report.count_command(name, calls);
    for (const std::string& module : checked->modules)
      report.add(
          {Weight::kNote, "module", module, "its auxiliary data, such as indexes, is left out"});
    if (checked->verdict == CheckReport::Verdict::kUnusable)
      report.add({Weight::kObstacle, "data", path, checked->problem});
    return {};
  }

  std::set<fs::path> seen_;
  std::set<fs::path> seen_users_;
  std::map<std::string, uint64_t> logged_;
};

}  // namespace

Result<MigrationReport> examine_files(const std::string& path) {
  FilesExaminer examiner;
  COWBELL_TRY(examiner.examine(path));
  return std::move(examiner.report);
}

}  // namespace cowbell::agent
