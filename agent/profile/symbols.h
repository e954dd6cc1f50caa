#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace cowbell::agent {

// Names a process's functions, through BCC's symbol cache.
class Symbols {
 public:
  explicit Symbols(int pid);
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  // Printable, and free of semicolons. Without a symbol, the file's name in brackets.
  const std::string& name_at(uint64_t address);

 private:
  int pid_;
  void* cache_;
  std::unordered_map<uint64_t, std::string> names_;
};

}  // namespace cowbell::agent
