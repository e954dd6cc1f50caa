#include <fmt/core.h>

#include "server/core/call.h"
#include "server/core/command.h"
#include "server/core/help.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/describe.h"

namespace cowbell {
namespace {

constexpr std::string_view kAfterPolicySwitch =
    "Please note that when switching between policies at runtime LRU and LFU data will take some "
    "time to adjust.";

template <void (*kDescribe)(Call&, const Entry&)>
void describe_object(Call& call) {
  const Entry* entry = call.peek(call[2]);
  entry != nullptr ? kDescribe(call, *entry) : call.reply().null();
}

void object_encoding(Call& call, const Entry& entry) {
  call.reply().bulk(encoding_name(entry.value()));
}
void object_refcount(Call& call, const Entry& /*entry*/) { call.reply().integer(1); }

void object_idletime(Call& call, const Entry& entry) {
  if (call.keyspace().settings().counts_frequency()) {
    refuse(fmt::format("An LFU maxmemory policy is selected, idle time not tracked. {}",
                       kAfterPolicySwitch));
  }
  call.reply().integer(call.keyspace().access().idle_seconds(call.keyspace().stamps().of(entry)));
}

void object_freq(Call& call, const Entry& entry) {
  if (!call.keyspace().settings().counts_frequency()) {
    refuse(fmt::format("An LFU maxmemory policy is not selected, access frequency not tracked. {}",
                       kAfterPolicySwitch));
  }
  call.reply().integer(call.keyspace().access().frequency(call.keyspace().stamps().of(entry)));
}

}  // namespace

CommandFamily object_commands() {
  constexpr KeySpec kLooks = key_at(2, kKeyRO);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"object", nullptr, -2, 0, 0, {}, "Describes how a key is stored."},
    {"object|encoding", describe_object<object_encoding>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Names a value's encoding."},
    {"object|freq", describe_object<object_freq>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives a key's LFU counter."},
    {"object|help", reply_with_help, 2, kLoading | kStale, kAclKeyspace, {}, "Lists these subcommands."},
    {"object|idletime", describe_object<object_idletime>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives the seconds since a key was used."},
    {"object|refcount", describe_object<object_refcount>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives 1, since no value is shared."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
