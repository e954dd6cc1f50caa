#pragma once

// One sandboxed Lua state with a cap on its memory.
//
// The cap holds only while Lua code is compiled or run, which is always under a protected call.
// Scripts cannot set finalizers. So code outside those calls may use the state without protection.

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "common/function_ref.h"
#include "server/features/scripting/lua/script_host.h"
#include "server/formats/resp/reply.h"

struct lua_State;

namespace cowbell {

// Keeps a Lua value alive. It must not outlive its interpreter.
class LuaValue {
 public:
  // Pops the value from `from`, which may be a coroutine.
  explicit LuaValue(lua_State* from);
  LuaValue(LuaValue&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), reference_(other.reference_) {}
  ~LuaValue();

  void push(lua_State* onto) const;

 private:
  lua_State* state_;
  int reference_;
};

struct Invocation {
  const LuaValue& function;
  std::string_view name;  // For error messages.
  Arguments keys;
  Arguments arguments;
};

struct ScriptFailure {
  std::string error;          // With its code. Empty if the script succeeded.
  bool from_command = false;  // A command's error that the script did not catch.
};

class Interpreter {
 public:
  // EVAL scripts find their keys and arguments in globals. Functions take them as parameters.
  enum class Dialect { kEval, kFunctions };

  Interpreter(Dialect dialect, const int64_t& memory_limit);
  Interpreter(const Interpreter&) = delete;
  ~Interpreter();

  static Interpreter& of(lua_State* state);
  lua_State* state() const { return state_; }
  size_t memory() const { return memory_; }
  size_t memory_limit() const { return memory_limit_; }
  void collect_garbage();

  Result<LuaValue> compile(std::string_view source, const char* chunk_name);
  // Writes the script's result to `reply`. After a failure, what it wrote there must be dropped.
  ScriptFailure run(const Invocation& invocation, ScriptHost& host, Reply& reply);
  // Runs a library's body, which sees only `redis.register_function` and a few names beside it.
  Status run_library(const LuaValue& body, FunctionRef<void(lua_State*)> register_function,
                     FunctionRef<std::string_view()> check_in);

  // For the functions that scripts call. Each may raise a Lua error in `state`.
  ScriptHost& host(lua_State* state) const;
  void register_function(lua_State* state) const;
  void check_in(lua_State* state);
  // For C code that leaks if an allocation fails. Runs out of memory now unless about `bytes` fit,
  // and then allows for a poor estimate until end_overdraft().
  void begin_overdraft(lua_State* state, size_t bytes);
  void end_overdraft() { overdraft_ = 0; }
  std::array<unsigned short, 3>& random_state() { return random_state_; }

 private:
  static void* allocate(void* self, void* block, size_t old_size, size_t size);
  int call(int arguments, int handler, FunctionRef<std::string_view()> check_in);
  ScriptFailure pop_failure(int status, std::string_view script_name);

  Dialect dialect_;
  const int64_t& memory_limit_;
  size_t memory_ = 0;
  size_t memory_after_collection_ = 0;
  size_t overdraft_ = 0;
  bool capped_ = false;
  ScriptHost* host_ = nullptr;
  const FunctionRef<void(lua_State*)>* register_function_ = nullptr;
  const FunctionRef<std::string_view()>* check_in_ = nullptr;
  std::array<unsigned short, 3> random_state_{0x330e, 0, 0};
  lua_State* state_;
};

}  // namespace cowbell
