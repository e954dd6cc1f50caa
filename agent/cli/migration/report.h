#pragma once

// What would not carry over from a Redis or a Valkey, for `cowbell check --from`.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/sources/endpoint.h"
#include "common/result.h"
#include "common/text.h"

namespace cowbell::agent {

struct MigrationFinding {
  enum class Weight {
    kObstacle,   // It would stop Cowbell, or a client of it.
    kUnchecked,  // It could not be examined.
    kNote,
  };

  Weight weight;
  std::string_view kind;  // "command", "type", "module", "directive", "acl", "cluster" or "data".
  std::string subject;
  std::string detail;
};

class MigrationReport {
 public:
  void add(MigrationFinding finding) { findings_.push_back(std::move(finding)); }
  // Each of these adds a finding only if there is one to make.
  void count_command(std::string_view name, uint64_t calls);
  void count_key(std::string_view type, std::string_view key, int64_t database);
  void check_user(std::string_view name, Arguments rules);
  // As ACL LIST and an ACL file have it.
  void check_user_line(std::string_view line);

  // The weightiest first.
  std::vector<MigrationFinding> findings() const;

 private:
  struct ForeignKeys {
    uint64_t count = 0;
    std::string example;
  };

  std::vector<MigrationFinding> findings_;
  std::map<std::string, uint64_t> absent_calls_;
  std::map<std::string, ForeignKeys> foreign_keys_;
};

// Neither changes anything.
Result<MigrationReport> examine_server(const Endpoint& endpoint);
// A configuration file with the files that it names, one file of any kind, or a folder of them.
Result<MigrationReport> examine_files(const std::string& path);

}  // namespace cowbell::agent
