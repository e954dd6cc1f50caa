// The subcommands of CLIENT for client-side caching.

#include <fmt/core.h>

#include <vector>

#include "server/core/call.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/features/pubsub/commands.h"
#include "server/features/pubsub/tracking.h"

namespace cowbell {
namespace {

struct TrackingParts {
  Tracking& tracking;
  const Clients& clients;
};

// In order, a string that starts with another follows it directly, or follows a third that does
// too.
std::optional<std::string_view> overlapping_prefix(const std::set<std::string>& others,
                                                   const std::string& prefix) {
  const auto after = others.lower_bound(prefix);
  if (after != others.end() && after->starts_with(prefix)) return *after;
  if (after != others.begin() && prefix.starts_with(*std::prev(after))) return *std::prev(after);
  return std::nullopt;
}

void caching_add_prefixes(TrackingOptions& options, const TrackingOptions* present,
                          Arguments prefixes) {
  for (const std::string_view word : prefixes) {
    std::string prefix(word);
    if (const auto other =
            present != nullptr ? overlapping_prefix(present->prefixes, prefix) : std::nullopt) {
      refuse(
          fmt::format("Prefix '{}' overlaps with an existing prefix '{}'. Prefixes for a single "
                      "client must not overlap.",
                      prefix, *other));
    }
    if (const auto other = overlapping_prefix(options.prefixes, prefix)) {
      refuse(
          fmt::format("Prefix '{}' overlaps with another provided prefix '{}'. Prefixes for a "
                      "single client must not overlap.",
                      *other, prefix));
    }
    options.prefixes.insert(std::move(prefix));
  }
}

void caching_check_modes(const TrackingOptions& options, const TrackingOptions* present) {
  if (present != nullptr && present->broadcast != options.broadcast) {
    refuse(
        "You can't switch BCAST mode on/off before disabling tracking for this client, and then "
        "re-enabling it with "
        "a different mode.");
  }
  if (options.broadcast && (options.opt_in || options.opt_out))
    refuse("OPTIN and OPTOUT are not compatible with BCAST");
  if (options.opt_in && options.opt_out)
    refuse("You can't specify both OPTIN mode and OPTOUT mode");
  if (present != nullptr &&
      ((options.opt_in && present->opt_out) || (options.opt_out && present->opt_in))) {
    refuse(
        "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then "
        "re-enabling it with "
        "a different mode.");
  }
}

void caching_tracking(Call& call, TrackingParts parts) {
  TrackingOptions options;
  std::vector<std::string_view> prefixes;
  for (size_t i = 3; i < call.size(); ++i) {
    const bool has_value = i + 1 < call.size();
    if (call.is(i, "redirect") && has_value) {
      if (options.redirect != 0) refuse("A client can only redirect to a single other client");
      options.redirect = to_integer(call[++i]);
      if (parts.clients.find(options.redirect) == nullptr)
        refuse("The client ID you want redirect to does not exist");
    } else if (call.is(i, "prefix") && has_value) {
      prefixes.push_back(call[++i]);
    } else if (call.is(i, "bcast")) {
      options.broadcast = true;
    } else if (call.is(i, "optin")) {
      options.opt_in = true;
    } else if (call.is(i, "optout")) {
      options.opt_out = true;
    } else if (call.is(i, "noloop")) {
      options.no_loop = true;
    } else {
      refuse_syntax();
    }
  }
  Tracking& tracking = parts.tracking;
  if (call.is(2, "on")) {
    if (!options.broadcast && !prefixes.empty())
      refuse("PREFIX option requires BCAST mode to be enabled");
    const TrackingOptions* present = tracking.options_of(call.client());
    caching_check_modes(options, present);
    caching_add_prefixes(options, present, prefixes);
    tracking.enable(call.client(), std::move(options));
  } else if (call.is(2, "off")) {
    tracking.disable(call.client());
  } else {
    refuse_syntax();
  }
  call.reply().ok();
}

void caching_caching(Call& call, TrackingParts parts) {
  TrackingOptions* options = parts.tracking.options_of(call.client());
  if (options == nullptr) {
    refuse(
        "CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or "
        "OPTOUT mode enabled");
  }
  if (call.is(2, "yes")) {
    if (!options->opt_in)
      refuse("CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.");
  } else if (call.is(2, "no")) {
    if (!options->opt_out)
      refuse("CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.");
  } else {
    refuse_syntax();
  }
  options->caching_given = true;
  call.client().needs_conclusion = true;
  call.reply().ok();
}

void caching_getredir(Call& call, TrackingParts parts) {
  const TrackingOptions* options = parts.tracking.options_of(call.client());
  call.reply().integer(options != nullptr ? int64_t(options->redirect) : -1);
}

void caching_trackinginfo(Call& call, TrackingParts parts) {
  const TrackingOptions* present = parts.tracking.options_of(call.client());
  const TrackingOptions options = present != nullptr ? *present : TrackingOptions();
  Reply& reply = call.reply();
  reply.map(3);
  reply.bulk("flags");
  const Reply::Deferred flags = reply.defer();
  size_t count = 0;
  for (const auto& [applies, name] : std::initializer_list<std::pair<bool, const char*>>{
           {true, present != nullptr ? "on" : "off"},
           {options.broadcast, "bcast"},
           {options.opt_in, "optin"},
           {options.opt_in && options.caching_given, "caching-yes"},
           {options.opt_out, "optout"},
           {options.opt_out && options.caching_given, "caching-no"},
           {options.no_loop, "noloop"},
           {options.redirect_broken, "broken_redirect"}}) {
    if (!applies) continue;
    reply.bulk(name);
    ++count;
  }
  reply.finish(flags, count, Reply::Aggregate::kSet);
  reply.bulk("redirect");
  caching_getredir(call, parts);
  reply.bulk("prefixes");
  reply.array(options.prefixes.size());
  for (const std::string& prefix : options.prefixes) reply.bulk(prefix);
}

constexpr uint32_t kCachingFlags = kNoScript | kLoading | kStale;

// clang-format off
constexpr FeatureCommand<TrackingParts> kClientCachingCommands[] = {
    {"client|caching", caching_caching, 3, kCachingFlags, kAclConnection, {}, "Says whether to track the keys of the next command."},
    {"client|getredir", caching_getredir, 2, kCachingFlags, kAclConnection, {}, "Gives the id of the client that gets the invalidations."},
    {"client|tracking", caching_tracking, -3, kCachingFlags, kAclConnection, {}, "Turns invalidation messages ON or OFF."},
    {"client|trackinginfo", caching_trackinginfo, 2, kCachingFlags, kAclConnection, {}, "Describes the connection's tracking."},
};
// clang-format on

}  // namespace

void add_tracking_commands(CommandTable& table, Tracking& tracking, const Clients& clients) {
  table.add(kClientCachingCommands, {tracking, clients});
}

}  // namespace cowbell
