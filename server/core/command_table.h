#pragma once

#include <deque>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "common/function_ref.h"
#include "common/text.h"
#include "server/core/command.h"
#include "server/core/duration_histogram.h"

namespace cowbell {

struct CommandStats {
  uint64_t calls = 0;
  uint64_t microseconds = 0;
  uint64_t rejected = 0;  // Before it ran.
  uint64_t failed = 0;    // It ran and gave an error.
  DurationHistogram durations;
};

// A command as one server knows it. `categories` includes those that the flags imply.
struct KnownCommand : Command {
  bool has(uint32_t any_of) const { return (flags & any_of) != 0; }
  bool takes(size_t words) const {
    return arity >= 0 ? words == size_t(arity) : words >= size_t(-arity);
  }
  // Requires takes(words.size()). Visits no key that is not there, whatever the words claim.
  void for_each_key(Arguments words, FunctionRef<void(std::string_view, uint16_t)> visit) const;

  size_t id = 0;  // Its place in CommandTable::all().
  const KnownCommand* container = nullptr;
  std::vector<const KnownCommand*> subcommands;
  mutable CommandStats stats;
  std::function<void(Call&)> run_with_parts;  // What `run` calls, for a FeatureCommand.
  // For a command that runs a script: whether the one that these words name declares `no-writes`.
  std::function<bool(Arguments)> only_reads;
};

class CommandTable {
 public:
  CommandTable();

  // A container must be added before its subcommands, and every command before the first user is
  // created, since a user's rights are indexed by KnownCommand::id.
  void add(CommandFamily family);
  template <typename Parts, size_t kRows>
  void add(const FeatureCommand<Parts> (&rows)[kRows], std::type_identity_t<Parts> parts) {
    struct Bound {
      void operator()(Call& call) const { run(call, held); }
      void (*run)(Call&, Parts);
      Parts held;
    };
    for (const FeatureCommand<Parts>& row : rows) {
      KnownCommand& known = add_one({row.name, row.run.plain, row.arity, row.flags, row.categories,
                                     row.keys, row.summary, row.find_keys});
      if (row.run.with_parts != nullptr) bind(known, Bound{row.run.with_parts, parts});
    }
  }

  void set_only_reads(std::string_view name, std::function<bool(Arguments)> test) {
    commands_[find_by_name(name)->id].only_reads = std::move(test);
  }

  // Containers and subcommands alike.
  const std::deque<KnownCommand>& all() const { return commands_; }
  // The command that a request names, in any letter case. For a container with further words this
  // is the subcommand. Null if there is none.
  const KnownCommand* find(Arguments words) const {
    const KnownCommand* command = find_top_level(words[0]);
    if (command == nullptr || command->subcommands.empty() || words.size() == 1) return command;
    return find_subcommand(*command, words[1]);
  }
  const KnownCommand* find_top_level(std::string_view name) const;
  // By the table's own name, such as "config|get", whatever it has been renamed to.
  const KnownCommand* find_by_name(std::string_view name) const;
  // A log and a primary give effects under their own names, whatever rename-command says.
  const KnownCommand* find_despite_renaming(Arguments words) const;
  // An empty new name removes it. False if there is no such command, or the new name is taken.
  bool rename(std::string_view name, std::string_view new_name);

  // Redis's error for a request that find() did not find, and for one of the wrong length.
  std::string unknown_command_error(Arguments words) const;
  static std::string arity_error(std::string_view name);

 private:
  struct Slot {
    std::string name;
    const KnownCommand* command = nullptr;  // Null in a named slot once it has been renamed.
  };

  KnownCommand& add_one(const Command& command);
  static void bind(KnownCommand& command, std::function<void(Call&)> run);
  static const KnownCommand* find_subcommand(const KnownCommand& container, std::string_view name);
  size_t slot_for(std::string_view name) const;

  std::deque<KnownCommand> commands_;
  std::vector<Slot> slots_;
};

}  // namespace cowbell
