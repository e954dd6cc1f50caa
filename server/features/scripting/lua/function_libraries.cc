#include "server/features/scripting/lua/function_libraries.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "server/features/scripting/lua/redis_library.h"
#include "server/features/scripting/lua/script_flags.h"

namespace cowbell {
namespace {

constexpr std::string_view kBadName =
    "Library names can only contain letters, numbers, or underscores(_) and must be at least one "
    "character long";

bool is_valid_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char character) {
    const char lower = to_lower(character);
    return (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9') || lower == '_';
  });
}

Result<std::string> library_name_in(const Shebang& shebang) {
  constexpr std::string_view kOption = "name=";
  std::optional<std::string> name;
  for (const std::string& word : std::span(shebang.words).subspan(1)) {
    if (!to_lower(word).starts_with(kOption)) return fail("Invalid metadata value given: " + word);
    if (name) return fail("Invalid metadata value, name argument was given multiple times");
    name = word.substr(kOption.size());
  }
  if (!name) return fail("Library name was not given");
  if (!is_valid_name(*name)) return fail(std::string(kBadName));
  const std::string engine = shebang.words[0].substr(2);
  if (!equals_ignoring_case(engine, "lua"))
    return fail(fmt::format("Engine '{}' not found", engine));
  return *name;
}

// Reads the arguments of redis.register_function, in either of its forms.
class Registration {
 public:
  explicit Registration(lua_State* state) : state_(state) {
    const int count = lua_gettop(state);
    require(count == 1 || count == 2, "wrong number of arguments to redis.register_function");
    count == 1 ? read_table() : read_pair();
  }

  void add_to(FunctionLibrary& library) {
    require(is_valid_name(*name_), kBadName);
    ScriptFunction function{*name_, std::move(*callback_), flags_, description_};
    require(library.functions.emplace(to_lower(*name_), std::move(function)).second,
            "Function already exists in the library");
  }

 private:
  void require(bool condition, std::string_view otherwise) {
    if (!condition) lua::raise(state_, fmt::format("ERR {}", otherwise));
  }

  std::string text(int index, std::string_view otherwise) {
    require(lua_isstring(state_, index) != 0, otherwise);
    return std::string(lua::text_at(state_, index));
  }

  void read_callback(std::string_view otherwise) {
    require(lua_isfunction(state_, -1), otherwise);
    lua_pushvalue(state_, -1);
    callback_.emplace(state_);
  }

  void read_pair() {
    name_ = text(1, "first argument to redis.register_function must be a string");
    read_callback("second argument to redis.register_function must be a function");
  }

  void read_table() {
    require(lua_istable(state_, 1),
            "calling redis.register_function with a single argument is only applicable to Lua "
            "table (representing named arguments).");
    for (lua_pushnil(state_); lua_next(state_, 1) != 0; lua_pop(state_, 1)) {
      const std::string key =
          to_lower(text(-2, "named argument key given to redis.register_function is not a string"));
      if (key == "function_name") {
        name_ =
            text(-1, "function_name argument given to redis.register_function must be a string");
      } else if (key == "description") {
        description_ =
            text(-1, "description argument given to redis.register_function must be a string");
      } else if (key == "callback") {
        read_callback("callback argument given to redis.register_function must be a function");
      } else {
        require(key == "flags", "unknown argument given to redis.register_function");
        read_flags();
      }
    }
    require(name_.has_value(), "redis.register_function must get a function name argument");
    require(callback_.has_value(), "redis.register_function must get a callback argument");
  }

  void read_flags() {
    require(
        lua_istable(state_, -1),
        "flags argument to redis.register_function must be a table representing function flags");
    for (int i = 1; lua_rawgeti(state_, -1, i), !lua_isnil(state_, -1); ++i, lua_pop(state_, 1)) {
      const std::optional<unsigned> flag = script_flag_named(lua::text_at(state_, -1));
      require(flag.has_value(), "unknown flag given");
      flags_ |= *flag;
    }
    lua_pop(state_, 1);
  }

  lua_State* state_;
  std::optional<std::string> name_;
  std::optional<std::string> description_;
  std::optional<LuaValue> callback_;
  unsigned flags_ = 0;
};

}  // namespace

std::vector<std::string> FunctionLibraries::sources() const {
  std::vector<std::string> sources;
  sources.reserve(libraries_.size());
  for (const auto& [name, library] : libraries_) sources.emplace_back(library->source);
  return sources;
}

const ScriptFunction* FunctionLibraries::find(std::string_view name) const {
  const std::string key = to_lower(name);
  const auto found = functions_.find(key);
  return found != functions_.end() ? &found->second->functions.at(key) : nullptr;
}

Result<std::shared_ptr<const FunctionLibrary>> FunctionLibraries::build(std::string_view source,
                                                                        const ByName& taken,
                                                                        int64_t time_limit_ms) {
  if (!source.starts_with("#!")) return fail("Missing library metadata");
  const std::optional<Shebang> shebang = split_shebang(source);
  if (!shebang) return fail("Invalid library metadata");
  const Result<std::string> name = library_name_in(*shebang);
  COWBELL_TRY(name);
  if (taken.contains(*name)) return fail(fmt::format("Library '{}' already exists", *name));
  const Result<LuaValue> body = interpreter_.compile(shebang->body, "@user_function");
  if (!body) return fail("Error compiling function: " + body.error().message);

  auto library = std::make_shared<FunctionLibrary>(FunctionLibrary{*name, std::string(source)});
  const int64_t deadline = time_limit_ms == 0 ? INT64_MAX : clock_.monotonic_ms() + time_limit_ms;
  const Status ran = interpreter_.run_library(
      *body, [&](lua_State* state) { Registration(state).add_to(*library); },
      [&]() -> std::string_view {
        return clock_.monotonic_ms() > deadline ? "ERR FUNCTION LOAD timeout" : "";
      });
  if (!ran) return fail("Error registering functions: " + ran.error().message);
  if (library->functions.empty()) return fail("No functions registered");
  return library;
}

Status FunctionLibraries::install(const ByName& added) {
  for (const auto& [name, library] : added) {
    for (const auto& [key, function] : library->functions) {
      const auto holder = functions_.find(key);
      if (holder != functions_.end() && !added.contains(holder->second->name)) {
        return fail(fmt::format("Function {} already exists", function.name));
      }
    }
  }
  for (const auto& [name, library] : added) remove(name);
  for (const auto& [name, library] : added) {
    libraries_.emplace(name, library);
    for (const auto& [key, function] : library->functions) functions_.emplace(key, library.get());
  }
  return {};
}

Result<std::string> FunctionLibraries::load(std::string_view source, bool replace,
                                            int64_t time_limit_ms) {
  const ByName none;
  const auto library = build(source, replace ? none : libraries_, time_limit_ms);
  COWBELL_TRY(library);
  COWBELL_TRY(install({{(*library)->name, *library}}));
  return (*library)->name;
}

Status FunctionLibraries::restore(const std::vector<std::string>& sources, Existing existing,
                                  int64_t time_limit_ms) {
  ByName added;
  std::set<std::string_view> names;
  for (const std::string& source : sources) {
    const auto library = build(source, added, time_limit_ms);
    COWBELL_TRY(library);
    const std::string& name = (*library)->name;
    if (existing == Existing::kRefuse && libraries_.contains(name)) {
      return fail(fmt::format("Library {} already exists", name));
    }
    for (const auto& [key, function] : (*library)->functions) {
      if (!names.insert(key).second) {
        return fail(fmt::format("Function {} already exists", function.name));
      }
    }
    added.emplace(name, *library);
  }
  if (existing == Existing::kFlush) clear();
  return install(added);
}

bool FunctionLibraries::remove(std::string_view name) {
  const auto found = libraries_.find(name);
  if (found == libraries_.end()) return false;
  for (const auto& [key, function] : found->second->functions) functions_.erase(key);
  libraries_.erase(found);
  return true;
}

void FunctionLibraries::clear() {
  functions_.clear();
  libraries_.clear();
  interpreter_.collect_garbage();
}

}  // namespace cowbell
