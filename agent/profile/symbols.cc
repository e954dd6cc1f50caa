#include "agent/profile/symbols.h"

#include <bcc/bcc_syms.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "agent/model/units.h"
#include "agent/sources/kernel/call_sites.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestName = 200;

// "bool Table<int>::insert(char const*) const" becomes "Table::insert".
std::string bare_name(std::string_view name) {
  std::string bare;
  int depth = 0;
  for (const char character : name) {
    const bool is_operator = depth == 0 && bare.find("operator") != std::string::npos;
    if (is_operator) break;
    if (character == '<' || character == '(') ++depth;
    if (depth == 0) bare += character;
    if ((character == '>' || character == ')') && depth > 0) --depth;
  }
  // What is left of "(anonymous namespace)::", and of a method's qualifiers.
  for (const auto& [noise, left] :
       {std::pair{"::::", "::"}, {" const", ""}, {" &&", ""}, {" &", ""}}) {
    for (size_t at = bare.find(noise); at != std::string::npos; at = bare.find(noise, at)) {
      bare.replace(at, std::strlen(noise), left);
    }
  }
  bare.resize(std::min(bare.size(), bare.find(" [clone")));
  bare.erase(0, bare.rfind(' ') + 1);
  return bare.starts_with("::") ? bare.substr(2) : bare;
}

Symbols::Symbol look_up(void* cache, uint64_t address) {
  bcc_symbol symbol{};
  const bool found = bcc_symcache_resolve(cache, address, &symbol) == 0;
  const std::string_view path = symbol.module != nullptr ? symbol.module : "unknown";
  if (!found) return {"[" + std::string(path.substr(path.rfind('/') + 1)) + "]"};
  const std::string name = bare_name(symbol.demangle_name);
  bcc_symbol_free_demangle_name(&symbol);
  return {name, is_c_library(path)};
}

}  // namespace

Symbols::Symbols(int pid) : pid_(pid), cache_(bcc_symcache_new(pid, nullptr)) {}

Symbols::~Symbols() { bcc_free_symcache(cache_, pid_); }

const Symbols::Symbol& Symbols::at(uint64_t address) {
  const auto [entry, added] = names_.try_emplace(address);
  if (added) {
    Symbol& symbol = entry->second = look_up(cache_, address);
    symbol.name = plain_text(symbol.name, kLongestName);
    std::replace(symbol.name.begin(), symbol.name.end(), ';', ':');
  }
  return entry->second;
}

}  // namespace cowbell::agent
