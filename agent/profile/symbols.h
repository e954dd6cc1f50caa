#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "agent/profile/code_file.h"

namespace cowbell::agent {

// Names a process's functions, from the symbols that BCC finds in its files.
class Symbols {
 public:
  struct Symbol {
    // Printable, and free of semicolons. Without a symbol, the file's name in brackets.
    std::string name;
    bool in_c_library = false;
  };

  // `files` must outlive it.
  explicit Symbols(const std::vector<CodeFile>& files) : files_(files) {}

  const Symbol& at(uint64_t address);

 private:
  struct Function {
    uint64_t size = 0;
    std::string mangled_name;
  };
  using Functions = std::map<uint64_t, Function>;  // By address in the file.

  static Functions functions_in(const Descriptor& file);
  Symbol look_up(uint64_t address);

  const std::vector<CodeFile>& files_;
  std::map<const CodeFile*, Functions> functions_;
  std::unordered_map<uint64_t, Symbol> names_;
};

}  // namespace cowbell::agent
