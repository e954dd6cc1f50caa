// Directives of Redis 6 to 8 and Valkey that tune machinery which this server does not have. Their
// values are checked, remembered and written back, so that files and tools which set them work.

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "server/config/syntax.h"

namespace cowbell {
namespace {

enum class InertKind : uint8_t {
  kSwitch,
  kNumber,
  kSize,
  kWords,
  // Any other value would change what the server means or whom it lets in, and is refused.
  kOnlyDefault,
};
using enum InertKind;

struct InertRow {
  std::string_view name;
  InertKind kind;
  std::string_view initial;
  std::string_view alias;
};

constexpr InertRow kOfRedis7[] = {
    {"activedefrag", kSwitch, "no"},
    {"active-defrag-cycle-max", kNumber, "25"},
    {"active-defrag-cycle-min", kNumber, "1"},
    {"active-defrag-ignore-bytes", kSize, "104857600"},
    {"active-defrag-max-scan-fields", kNumber, "1000"},
    {"active-defrag-threshold-lower", kNumber, "10"},
    {"active-defrag-threshold-upper", kNumber, "100"},
    {"activerehashing", kSwitch, "yes"},
    {"always-show-logo", kSwitch, "no"},
    {"aof-disable-auto-gc", kSwitch, "no"},
    {"cluster-allow-pubsubshard-when-down", kSwitch, "yes"},
    {"cluster-allow-reads-when-down", kSwitch, "no"},
    {"cluster-allow-replica-migration", kSwitch, "yes"},
    {"cluster-announce-bus-port", kNumber, "0"},
    {"cluster-config-file", kWords, "nodes.conf"},
    {"cluster-enabled", kOnlyDefault, "no"},
    {"cluster-link-sendbuf-limit", kSize, "0"},
    {"cluster-migration-barrier", kNumber, "1"},
    {"cluster-node-timeout", kNumber, "15000"},
    {"cluster-port", kNumber, "0"},
    {"cluster-replica-no-failover", kSwitch, "no", "cluster-slave-no-failover"},
    {"cluster-replica-validity-factor", kNumber, "10", "cluster-slave-validity-factor"},
    {"cluster-require-full-coverage", kSwitch, "yes"},
    {"crash-memcheck-enabled", kSwitch, "yes"},
    {"ignore-warnings", kWords, ""},
    {"io-threads-do-reads", kSwitch, "no"},
    {"jemalloc-bg-thread", kSwitch, "yes"},
    {"list-compress-depth", kNumber, "0"},
    {"proc-title-template", kWords, "{title} {listen-addr} {server-mode}"},
    {"propagation-error-behavior", kOnlyDefault, "ignore"},
    {"repl-disable-tcp-nodelay", kSwitch, "no"},
    {"replica-ignore-disk-write-errors", kSwitch, "no"},
    {"set-proc-title", kSwitch, "yes"},
    {"socket-mark-id", kOnlyDefault, "0"},
    {"tls-cluster", kSwitch, "no"},
};

// CONFIG GET lists these only by name.
constexpr InertRow kOfOtherVersions[] = {
    {"active-defrag-cycle-us", kNumber, "500"},
    {"aof-load-corrupt-tail-max-size", kSize, "0"},
    {"array-slice-size", kNumber, "4096"},
    {"array-sparse-kmax", kNumber, "10"},
    {"array-sparse-kmin", kNumber, "5"},
    {"availability-zone", kWords, ""},
    {"cluster-announce-client-ipv4", kWords, ""},
    {"cluster-announce-client-ipv6", kWords, ""},
    {"cluster-announce-client-port", kNumber, "0"},
    {"cluster-announce-client-tls-port", kNumber, "0"},
    {"cluster-announce-human-nodename", kWords, ""},
    {"cluster-blacklist-ttl", kNumber, "60"},
    {"cluster-compatibility-sample-ratio", kNumber, "0"},
    {"cluster-config-save-behavior", kWords, "sync"},
    {"cluster-databases", kNumber, "1"},
    {"cluster-manual-failover-timeout", kNumber, "5000"},
    {"cluster-message-gossip-perc", kNumber, "10"},
    {"cluster-ping-interval", kNumber, "0"},
    {"cluster-slot-migration-handoff-max-lag-bytes", kSize, "1048576"},
    {"cluster-slot-migration-log-max-len", kNumber, "1000"},
    {"cluster-slot-migration-max-archived-tasks", kNumber, "32"},
    {"cluster-slot-migration-sync-buffer-drain-timeout", kNumber, "60000"},
    {"cluster-slot-migration-write-pause-timeout", kNumber, "10000"},
    {"cluster-slot-stats-enabled", kSwitch, "no"},
    {"debug-context", kWords, ""},
    {"dual-channel-replication-enabled", kSwitch, "no"},
    {"enable-debug-assert", kSwitch, "no"},
    {"extended-redis-compatibility", kSwitch, "no"},
    {"gopher-enabled", kOnlyDefault, "no"},
    {"hash-seed", kWords, ""},
    {"hide-user-data-from-log", kSwitch, "no"},
    {"io-threads-always-active", kSwitch, "no"},
    {"key-memory-histograms", kSwitch, "no"},
    {"lazyexpire-nested-arbitrary-keys", kSwitch, "yes"},
    {"list-max-ziplist-entries", kNumber, "512"},
    {"list-max-ziplist-value", kSize, "64"},
    {"loading-process-events-interval-bytes", kSize, "2097152"},
    {"locale-collate", kWords, ""},
    {"log-format", kWords, "legacy"},
    {"log-timestamp-format", kWords, "legacy"},
    {"lookahead", kNumber, "16"},
    {"lua-enable-deprecated-api", kOnlyDefault, "no"},
    {"lua-enable-insecure-api", kOnlyDefault, "no"},
    {"lua-replicate-commands", kSwitch, "yes"},
    {"max-new-connections-per-cycle", kNumber, "10"},
    {"max-new-tls-connections-per-cycle", kNumber, "1"},
    {"min-io-threads-avoid-copy-reply", kNumber, "7"},
    {"min-string-size-avoid-copy-reply", kSize, "16384"},
    {"min-string-size-avoid-copy-reply-threaded", kSize, "65536"},
    {"mptcp", kSwitch, "no"},
    {"prefetch-batch-max-size", kNumber, "16"},
    {"rdb-version-check", kWords, "strict"},
    {"rdma-bind", kWords, ""},
    {"rdma-completion-vector", kNumber, "-1"},
    {"rdma-port", kOnlyDefault, "0"},
    {"rdma-rx-size", kSize, "1048576"},
    {"repl-mptcp", kSwitch, "no"},
    {"repl-rdb-channel", kSwitch, "yes"},
    {"replica-full-sync-buffer-limit", kSize, "0"},
    {"slot-migration-max-failover-repl-bytes", kWords, "0"},
    {"tls-auth-clients-user", kOnlyDefault, "off"},
    {"tls-auto-reload-interval", kOnlyDefault, "0"},
    {"unixsocketgroup", kOnlyDefault, ""},
    {"use-exit-on-panic", kSwitch, "no"},
    {"vset-force-single-threaded-execution", kSwitch, "no"},
    {"watchdog-period", kNumber, "0"},
};

// As the words would be read back from one quoted argument.
std::string singly_spaced(std::string text) {
  const auto both_spaces = [](char left, char right) { return left == ' ' && right == ' '; };
  text.erase(std::unique(text.begin(), text.end(), both_spaces), text.end());
  if (text.ends_with(' ')) text.pop_back();
  return text.starts_with(' ') ? text.substr(1) : text;
}

Result<std::string> checked_value(const InertRow& row, Arguments words) {
  if (row.kind == kWords) return singly_spaced(syntax::join(words));
  if (row.kind == kOnlyDefault) {
    if (equals_ignoring_case(words[0], row.initial)) return std::string(row.initial);
    const bool is_cluster = row.name == "cluster-enabled";
    return fail(fmt::format("only {} is supported{}", quote(row.initial),
                            is_cluster ? "; cluster-single-shard serves cluster clients" : ""));
  }
  bool on = false;
  int64_t number = 0;
  const Syntax kind = row.kind == kSwitch ? syntax::yes_no(on)
                      : row.kind == kSize ? syntax::bytes(number)
                                          : syntax::integer(number, INT64_MIN);
  COWBELL_TRY(kind.parse(words));
  return kind.show();
}

Directive inert_directive(const InertRow& row, uint8_t flags) {
  const auto value = std::make_shared<std::string>(row.initial);
  Syntax remembered{
      [&row, value](Arguments words) -> Status {
        return checked_value(row, words).map([&](std::string text) { *value = std::move(text); });
      },
      [value] { return *value; }, row.kind == kWords};
  if (row.kind == kWords) remembered.lines = [value] { return std::vector{quote(*value)}; };
  if (row.kind == kOnlyDefault) flags |= kFixed;
  return {row.name, std::move(remembered), flags, row.alias};
}

}  // namespace

std::vector<Directive> inert_directives() {
  std::vector<Directive> all;
  for (const InertRow& row : kOfRedis7) all.push_back(inert_directive(row, kInert));
  for (const InertRow& row : kOfOtherVersions)
    all.push_back(inert_directive(row, kInert | kUnlisted));
  return all;
}

}  // namespace cowbell
