#pragma once

#include <list>
#include <string>
#include <unordered_map>

#include "server/features/scripting/lua/interpreter.h"

namespace cowbell {

struct Script {
  std::string sha;
  LuaValue function;
  unsigned flags;
  std::string source;
};

// The scripts of EVAL and SCRIPT LOAD, by their SHA-1 in hex.
class ScriptCache {
 public:
  // A client that builds a new script for each call would fill the interpreter, so the scripts that
  // only EVAL has seen are dropped, least recently used first. Loaded ones stay.
  enum class Keeping { kWhileRoom, kUntilFlush };

  explicit ScriptCache(const int64_t& memory_limit)
      : interpreter_(Interpreter::Dialect::kEval, memory_limit) {}

  Interpreter& interpreter() { return interpreter_; }
  size_t size() const { return by_sha_.size(); }
  uint64_t evicted() const { return evicted_; }
  size_t source_bytes() const { return source_bytes_; }

  // A script is valid until the next add() or clear(). The SHA may be in any letter case.
  const Script* find(std::string_view sha);
  Result<const Script*> add(std::string_view source, Keeping keeping);
  // Whether the script declares `no-writes`. It need not be cached, or valid.
  static bool declares_no_writes(std::string_view source);
  void clear();

 private:
  struct Place {
    std::list<Script>::iterator script;
    bool loaded;
  };

  void make_room();

  Interpreter interpreter_;
  std::list<Script> loaded_;
  std::list<Script> evaluated_;  // The most recently used is last.
  std::unordered_map<std::string_view, Place> by_sha_;
  uint64_t evicted_ = 0;
  size_t source_bytes_ = 0;
};

}  // namespace cowbell
