#include "agent/model/stall_work.h"

#include <algorithm>

#include "agent/sources/split.h"

namespace cowbell::agent {
namespace {

struct Work {
  std::string_view name;
  std::string_view functions;  // The beginnings of their names.
};

// The most telling first: a key that is evicted is also freed.
constexpr std::array kWorks{
    Work{"eviction", "performEvictions evictionTimeProc evictionPoolPopulate cowbell::Evictor::"},
    Work{"expiry",
         "activeExpireCycle deleteExpiredKey expireIfNeeded expireReplicaKeys expireSlaveKeys "
         "cowbell::Expirer:: cowbell::Database::expire"},
    Work{"loading",
         "rdbLoad loadAppendOnlyFile loadSingleAppendOnlyFile cowbell::Loading:: "
         "cowbell::DataSwap::"},
    Work{"saving", "rdbSave rewriteAppendOnlyFile cowbell::write_snapshot"},
    Work{
        "rehashing",
        "dictRehash _dictRehashStep dictExpand _dictExpand dictResize _dictResize "
        "incrementallyRehash kvstoreIncrementallyRehash hashtableRehash hashtableExpand rehashStep "
        "rehashBucket cowbell::HashTable::grow"},
    Work{"freeing",
         "emptyData emptyDb dictRelease dictEmpty _dictClear hashtableRelease hashtableEmpty "
         "kvstoreEmpty freeSetObject freeZsetObject freeHashObject freeListObject freeStream "
         "zslFree quicklistRelease dbGenericDelete dbSyncDelete delGenericCommand "
         "flushAllDataAndResetRDB cowbell::LazyFree::discard cowbell::Boxed::destroy "
         "cowbell::delete_keys cowbell::Keyspace::flush "
         "cowbell::Database::clear"},
    Work{"defragmenting", "activeDefrag defragWhileBlocked cowbell::Compactor::"},
    Work{"script", "evalGenericCommand fcallCommand luaCallFunction lua_pcall luaV_execute"},
    Work{"transaction", "execCommand cowbell::multi_exec"},
    Work{"publishing", "pubsubPublishMessage cowbell::PubSub::publish"},
    Work{"commands", "processCommand cowbell::Dispatcher::"},
    // SSL_accept leaves no frame in an optimised OpenSSL, but only a handshake uses public keys.
    Work{"tls_handshakes",
         "SSL_accept SSL_do_handshake acceptTLSHandler ossl_statem_ EVP_DigestSign "
         "EVP_DigestVerify EVP_PKEY_ ECDH_ X509_verify"},
    Work{"accepting", "acceptTcpHandler acceptCommonHandler connSocketAcceptHandler accept4"},
    Work{"closing_clients", "freeClient"},
    Work{
        "replying",
        "handleClientsWithPendingWrites writeToClient sendReplyToClient cowbell::Connection::send"},
    Work{"reading_requests", "readQueryFromClient cowbell::Connection::"}};

bool has_function(const StackSample& sample, const Work& work) {
  const std::vector<std::string_view> functions = split_at(work.functions, " ");
  return std::ranges::any_of(sample.user_frames, [&](const UserFrame& frame) {
    return std::ranges::any_of(functions,
                               [&](std::string_view name) { return frame.name.starts_with(name); });
  });
}

// The function that calls each command, and times it.
bool is_dispatcher(const UserFrame& frame) {
  return frame.name == "call" || frame.name == "cowbell::Dispatcher::execute";
}

}  // namespace

bool is_doing(const StackSample& sample, std::string_view work) {
  return has_function(sample, *std::ranges::find(kWorks, work, &Work::name));
}

std::string main_work(const StallStacks& stacks, double seconds) {
  for (const Work& work : kWorks) {
    const auto does_it = [&](const StackSample& sample) { return has_function(sample, work); };
    if (stacks.seconds_where(does_it) >= seconds) return std::string(work.name);
  }
  return "";
}

std::optional<RunningCommand> command_in(const StackSample& sample) {
  const std::vector<UserFrame>& frames = sample.user_frames;
  const auto dispatcher = std::ranges::find_if(frames, is_dispatcher);
  if (dispatcher == frames.end() || dispatcher + 1 == frames.end()) return std::nullopt;
  return RunningCommand{dispatcher[1].name, dispatcher->clock_mark};
}

std::string_view caller_in(const StackSample& sample) {
  for (size_t i = sample.user_frames.size(); i-- > 0;) {
    const UserFrame& frame = sample.user_frames[i];
    if (!frame.in_c_library && !frame.name.starts_with('[')) return frame.name;
  }
  return "";
}

}  // namespace cowbell::agent
