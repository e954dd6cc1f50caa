#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace cowbell::agent {

// Names a process's functions, through BCC's symbol cache.
class Symbols {
 public:
  struct Symbol {
    // Printable, and free of semicolons. Without a symbol, the file's name in brackets.
    std::string name;
    bool in_c_library = false;
  };

  explicit Symbols(int pid);
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  const Symbol& at(uint64_t address);

 private:
  int pid_;
  void* cache_;
  std::unordered_map<uint64_t, Symbol> names_;
};

}  // namespace cowbell::agent
