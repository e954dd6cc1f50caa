#include "server/formats/resp/absent_commands.h"

#include <string>

namespace cowbell {
namespace {

// The list has a space on each side of every name.
bool is_listed(std::string_view list, std::string_view name) {
  return name.find(' ') == name.npos && list.find(" " + std::string(name) + " ") != list.npos;
}

}  // namespace

std::string_view why_command_is_absent(std::string_view name) {
  if (is_listed(" arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems "
                "arlen armget armset arnext arop arring arscan arseek arset ",
                name)) {
    return "arrays";
  }
  if (is_listed(" vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem "
                "vsetattr vsim ",
                name)) {
    return "vector sets";
  }
  if (is_listed(" clusterscan trimslots cluster|cancelslotmigrations cluster|flushslot "
                "cluster|getslotmigrations cluster|migrateslots cluster|migration "
                "cluster|slot-stats cluster|syncslots ",
                name)) {
    return "clusters of several shards";
  }
  // By custom a module's commands are named as "json.get" is.
  const bool is_plain =
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.|") == name.npos;
  return is_plain && name.substr(0, name.find('|')).find('.') != name.npos ? "modules" : "";
}

bool is_absent_category(std::string_view name) {
  return is_listed(" array bloom cms cuckoo json search tdigest timeseries topk ", name);
}

}  // namespace cowbell
