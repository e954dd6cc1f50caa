#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "server/features/scripting/lua/interpreter.h"

namespace cowbell {

struct ScriptFunction {
  std::string name;
  LuaValue callback;
  unsigned flags = 0;
  std::optional<std::string> description;
};

struct FunctionLibrary {
  std::string name;
  std::string source;
  std::map<std::string, ScriptFunction> functions;  // By name in lower case.
};

// What FUNCTION LOAD has loaded. A library is stored and replicated as its source.
class FunctionLibraries {
 public:
  enum class Existing { kRefuse, kReplace, kFlush };
  using ByName = std::map<std::string, std::shared_ptr<const FunctionLibrary>, std::less<>>;

  FunctionLibraries(const Clock& clock, const int64_t& memory_limit)
      : clock_(clock), interpreter_(Interpreter::Dialect::kFunctions, memory_limit) {}

  Interpreter& interpreter() { return interpreter_; }
  const ByName& all() const { return libraries_; }
  std::vector<std::string> sources() const;
  size_t function_count() const { return functions_.size(); }
  // In any letter case.
  const ScriptFunction* find(std::string_view name) const;

  // Returns the library's name. Its body may run for `time_limit_ms`; 0 means no limit.
  Result<std::string> load(std::string_view source, bool replace, int64_t time_limit_ms);
  // Loads all or none.
  Status restore(const std::vector<std::string>& sources, Existing existing, int64_t time_limit_ms);
  bool remove(std::string_view name);
  void clear();

 private:
  Result<std::shared_ptr<const FunctionLibrary>> build(std::string_view source, const ByName& taken,
                                                       int64_t time_limit_ms);
  // Fails, and changes nothing, if a function's name is taken by a library that is to stay.
  Status install(const ByName& added);

  const Clock& clock_;
  Interpreter interpreter_;
  ByName libraries_;
  std::map<std::string_view, const FunctionLibrary*> functions_;
};

}  // namespace cowbell
