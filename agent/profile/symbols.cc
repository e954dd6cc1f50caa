#include "agent/profile/symbols.h"

#include <bcc/bcc_elf.h>
#include <bcc/bcc_syms.h>
#include <cxxabi.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "agent/model/units.h"
#include "agent/sources/kernel/call_sites.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestName = 200;
constexpr size_t kLargestCodeFile = 512 << 20;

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

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return plain ? plain.get() : name;
}

}  // namespace

Symbols::Functions Symbols::functions_in(const Descriptor& file) {
  // BCC takes a path, and a confined process can open none but that of its own memory.
  const Descriptor copy(memfd_create("symbols", MFD_CLOEXEC));
  off_t start = 0;
  if (sendfile(copy.get(), file.get(), &start, kLargestCodeFile) <= 0) return {};
  const auto add = [](const char* name, uint64_t address, uint64_t size, void* functions) {
    if (size == 0) return 0;
    Function& known = (*static_cast<Functions*>(functions))[address];
    // Of several names, the public one is the shortest: "read", not "__libc_read".
    if (known.size == 0 || std::strlen(name) < known.mangled_name.size()) known = {size, name};
    return 0;
  };
  bcc_symbol_option options{.use_debug_file = 1,
                            .check_debug_file_crc = 1,
                            .use_symbol_type = 1 << STT_FUNC | 1 << STT_GNU_IFUNC};
  Functions functions;
  bcc_elf_foreach_sym(("/proc/self/fd/" + std::to_string(copy.get())).c_str(), add, &options,
                      &functions);
  return functions;
}

Symbols::Symbol Symbols::look_up(uint64_t address) {
  const auto file = std::ranges::find_if(files_, [&](const CodeFile& one) {
    return one.mapping.start <= address && address < one.mapping.end;
  });
  if (file == files_.end()) return {"[unknown]"};
  const auto [entry, added] = functions_.try_emplace(&*file);
  if (added) entry->second = functions_in(file->descriptor);
  const std::string& path = file->mapping.path;
  const uint64_t in_file = address - file->bias;
  if (auto next = entry->second.upper_bound(in_file); next != entry->second.begin()) {
    const auto& [start, function] = *--next;
    if (in_file - start < function.size) {
      return {bare_name(demangled(function.mangled_name)), is_c_library(path)};
    }
  }
  return {"[" + path.substr(path.rfind('/') + 1) + "]"};
}

const Symbols::Symbol& Symbols::at(uint64_t address) {
  const auto [entry, added] = names_.try_emplace(address);
  if (added) {
    Symbol& symbol = entry->second = look_up(address);
    symbol.name = plain_text(symbol.name, kLongestName);
    std::replace(symbol.name.begin(), symbol.name.end(), ';', ':');
  }
  return entry->second;
}

}  // namespace cowbell::agent
