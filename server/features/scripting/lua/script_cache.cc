#include "server/features/scripting/lua/script_cache.h"

#include <algorithm>

#include "server/features/scripting/lua/script_flags.h"
#include "server/features/scripting/lua/sha1.h"

namespace cowbell {
namespace {

Result<unsigned> flags_in_shebang(const Shebang& shebang) {
  constexpr std::string_view kOption = "flags=";
  if (shebang.words[0] != "#!lua") {
    return fail("Unexpected engine in script shebang: " + shebang.words[0]);
  }
  unsigned flags = 0;
  for (const std::string& word : std::span(shebang.words).subspan(1)) {
    if (!word.starts_with(kOption)) return fail("Unknown lua shebang option: " + word);
    for (size_t start = kOption.size(); start <= word.size() && word != kOption;) {
      const std::string name = word.substr(start, word.find(',', start) - start);
      const std::optional<unsigned> flag = script_flag_named(name);
      if (!flag) return fail("Unexpected flag in script shebang: " + name);
      flags |= *flag;
      start += name.size() + 1;
    }
  }
  return flags;
}

}  // namespace

const Script* ScriptCache::find(std::string_view sha) {
  constexpr size_t kShaDigits = 40;
  if (sha.size() != kShaDigits) return nullptr;
  const auto found = by_sha_.find(to_lower(sha));
  if (found == by_sha_.end()) return nullptr;
  const Place& place = found->second;
  if (!place.loaded) evaluated_.splice(evaluated_.end(), evaluated_, place.script);
  return &*place.script;
}

Result<const Script*> ScriptCache::add(std::string_view source, Keeping keeping) {
  const std::string sha = to_hex(sha1(source));
  if (find(sha) == nullptr) {
    const std::string_view whole = source;
    Result<unsigned> flags = kUndeclared;
    if (source.starts_with("#!")) {
      const std::optional<Shebang> shebang = split_shebang(source);
      if (!shebang) return fail("Invalid script shebang");
      COWBELL_TRY(flags = flags_in_shebang(*shebang));
      source = shebang->body;
    }
    make_room();
    Result<LuaValue> function = interpreter_.compile(source, "@user_script");
    if (!function)
      return fail("Error compiling script (new function): " + function.error().message);
    evaluated_.push_back({sha, std::move(*function), *flags, std::string(whole)});
    source_bytes_ += whole.size();
    by_sha_.emplace(evaluated_.back().sha, Place{std::prev(evaluated_.end()), false});
  }
  Place& place = by_sha_.at(sha);
  if (keeping == Keeping::kUntilFlush && !std::exchange(place.loaded, true)) {
    loaded_.splice(loaded_.end(), evaluated_, place.script);
  }
  return &*place.script;
}

bool ScriptCache::declares_no_writes(std::string_view source) {
  const std::optional<Shebang> shebang =
      source.starts_with("#!") ? split_shebang(source) : std::nullopt;
  return shebang && (flags_in_shebang(*shebang).value_or(0) & kNoWrites) != 0;
}

void ScriptCache::make_room() {
  constexpr size_t kMostEvaluated = 10'000;
  const auto keep_only = [this](size_t count) {
    for (; evaluated_.size() > count; evaluated_.pop_front(), ++evicted_) {
      by_sha_.erase(evaluated_.front().sha);
      source_bytes_ -= evaluated_.front().source.size();
    }
  };
  keep_only(kMostEvaluated - 1);
  if (!evaluated_.empty() &&
      interpreter_.memory() + source_bytes_ > interpreter_.memory_limit() / 2) {
    keep_only(evaluated_.size() / 2);
    interpreter_.collect_garbage();
  }
}

void ScriptCache::clear() {
  by_sha_.clear();
  loaded_.clear();
  evaluated_.clear();
  source_bytes_ = 0;
  interpreter_.collect_garbage();
}

}  // namespace cowbell
