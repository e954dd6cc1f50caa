#include "server/core/command_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/numbers.h"
#include "server/core/call.h"

namespace cowbell {

namespace {

constexpr size_t kCommandSlots = 2048;

uint32_t implied_categories(const Command& command) {
  uint32_t implied = (command.flags & kFast) != 0 ? kAclFast : kAclSlow;
  if ((command.flags & kWrite) != 0) implied |= kAclWrite;
  if ((command.flags & kReadOnly) != 0 && (command.categories & kAclScripting) == 0)
    implied |= kAclRead;
  if ((command.flags & kAdmin) != 0) implied |= kAclAdmin | kAclDangerous;
  if ((command.flags & kPubSub) != 0) implied |= kAclPubSub;
  if ((command.flags & kBlocking) != 0) implied |= kAclBlocking;
  return implied;
}

// As C's "%.*s" would print it.
std::string_view printable_start(std::string_view word, size_t longest) {
  return word.substr(0, std::min(longest, word.find('\0')));
}

}  // namespace

void KnownCommand::for_each_key(Arguments words,
                                FunctionRef<void(std::string_view, uint16_t)> visit) const {
  if (find_keys != nullptr) {
    struct Forwarder final : KeyVisitor {
      explicit Forwarder(FunctionRef<void(std::string_view, uint16_t)> to) : target(to) {}
      void visit(std::string_view key, uint16_t key_flags) override { target(key, key_flags); }
      FunctionRef<void(std::string_view, uint16_t)> target;
    } forwarder(visit);
    return find_keys(words, forwarder);
  }
  const auto size = static_cast<int64_t>(words.size());
  for (const KeySpec& spec : keys) {
    if (spec.kind != KeySpec::Kind::kRange && spec.kind != KeySpec::Kind::kCounted) continue;
    if ((spec.flags & kKeyIsChannel) != 0) continue;
    int64_t first = spec.first;
    int64_t last = spec.last >= 0 ? spec.last : size + spec.last;
    if (spec.kind == KeySpec::Kind::kCounted) {
      const int64_t count = first < size ? parse_int64(words[first]).value_or(0) : 0;
      if (count < 0 || count >= size - first) continue;
      last = first++ + count * spec.step;
    }
    for (int64_t i = first; i <= last && i < size; i += spec.step) visit(words[i], spec.flags);
  }
}

CommandTable::CommandTable() : slots_(kCommandSlots) {}

void CommandTable::add(CommandFamily family) {
  for (const Command& command : family) add_one(command);
}

KnownCommand& CommandTable::add_one(const Command& command) {
  KnownCommand& known = commands_.emplace_back(KnownCommand{command});
  known.id = commands_.size() - 1;
  known.categories |= implied_categories(command);
  const size_t bar = known.name.find('|');
  if (bar == std::string_view::npos) {
    slots_[slot_for(known.name)] = {std::string(known.name), &known};
  } else {
    known.container = find_top_level(known.name.substr(0, bar));
    commands_[known.container->id].subcommands.push_back(&known);
  }
  return known;
}

// The dispatcher calls every command through one plain pointer, so data commands pay nothing for
// this.
void CommandTable::bind(KnownCommand& command, std::function<void(Call&)> run) {
  command.run_with_parts = std::move(run);
  command.run = [](Call& call) { call.command().run_with_parts(call); };
}

size_t CommandTable::slot_for(std::string_view name) const {
  size_t hash = 0;
  for (const char character : name) hash = hash * 33 + (character | 0x20);
  for (;; ++hash) {
    const Slot& slot = slots_[hash % kCommandSlots];
    if (slot.name.empty() || equals_ignoring_case(slot.name, name)) return hash % kCommandSlots;
  }
}

const KnownCommand* CommandTable::find_top_level(std::string_view name) const {
  return slots_[slot_for(name)].command;
}

const KnownCommand* CommandTable::find_subcommand(const KnownCommand& container,
                                                  std::string_view name) {
  for (const KnownCommand* subcommand : container.subcommands) {
    if (equals_ignoring_case(subcommand->name.substr(container.name.size() + 1), name))
      return subcommand;
  }
  return nullptr;
}

const KnownCommand* CommandTable::find_by_name(std::string_view name) const {
  for (const KnownCommand& command : commands_) {
    if (equals_ignoring_case(command.name, name)) return &command;
  }
  return nullptr;
}

const KnownCommand* CommandTable::find_despite_renaming(Arguments words) const {
  if (const KnownCommand* command = find(words)) return command;
  const KnownCommand* command = find_by_name(words[0]);
  if (command == nullptr || command->subcommands.empty() || words.size() < 2) return command;
  return find_subcommand(*command, words[1]);
}

bool CommandTable::rename(std::string_view name, std::string_view new_name) {
  Slot& from = slots_[slot_for(name)];
  Slot& to = slots_[slot_for(new_name)];
  if (from.command == nullptr || (to.command != nullptr && &to != &from)) return false;
  const KnownCommand* command = std::exchange(from.command, nullptr);
  if (!new_name.empty()) to = {std::string(new_name), command};
  return true;
}

std::string CommandTable::unknown_command_error(Arguments words) const {
  constexpr size_t kShown = 128;
  if (find_top_level(words[0]) != nullptr) {
    return fmt::format("ERR unknown subcommand '{}'. Try {} HELP.",
                       printable_start(words[1], kShown), to_upper(words[0]));
  }
  std::string rest;
  for (size_t i = 1; i < words.size() && rest.size() < kShown; ++i) {
    rest += fmt::format("'{}' ", printable_start(words[i], kShown - rest.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}",
                     printable_start(words[0], kShown), rest);
}

std::string CommandTable::arity_error(std::string_view name) {
  return fmt::format("ERR wrong number of arguments for '{}' command", name);
}

}  // namespace cowbell
