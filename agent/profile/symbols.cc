#include "agent/profile/symbols.h"

#include <bcc/bcc_syms.h>

#include <algorithm>
#include <string_view>

#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestName = 200;

// "Table::insert(char const*) const" becomes "Table::insert".
std::string_view without_parameters(std::string_view name) {
  int depth = 0;
  for (size_t at = name.rfind(')'); at != 0 && at < name.size(); --at) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string look_up(void* cache, uint64_t address) {
  bcc_symbol symbol{};
  if (bcc_symcache_resolve(cache, address, &symbol) != 0) {
    const std::string_view file = symbol.module != nullptr ? symbol.module : "unknown";
    return "[" + std::string(file.substr(file.rfind('/') + 1)) + "]";
  }
  std::string name(without_parameters(symbol.demangle_name));
  bcc_symbol_free_demangle_name(&symbol);
  constexpr std::string_view kNoise = "(anonymous namespace)::";
  for (size_t at = name.find(kNoise); at != std::string::npos; at = name.find(kNoise, at)) {
    name.erase(at, kNoise.size());
  }
  return name;
}

}  // namespace

Symbols::Symbols(int pid) : pid_(pid), cache_(bcc_symcache_new(pid, nullptr)) {}

Symbols::~Symbols() { bcc_free_symcache(cache_, pid_); }

const std::string& Symbols::name_at(uint64_t address) {
  const auto [entry, added] = names_.try_emplace(address);
  if (added) {
    entry->second = plain_text(look_up(cache_, address), kLongestName);
    std::replace(entry->second.begin(), entry->second.end(), ';', ':');
  }
  return entry->second;
}

}  // namespace cowbell::agent
