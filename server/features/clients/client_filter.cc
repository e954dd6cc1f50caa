#include "server/features/clients/client_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/numbers.h"
#include "server/core/access_control.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/features/clients/client_report.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

std::string_view client_type_of(const Client& client) {
  if (client.kind == Client::Kind::kPrimary) return "master";
  if (client.kind == Client::Kind::kReplica) return "replica";
  return client.subscriptions != 0 ? "pubsub" : "normal";
}

std::string to_client_type(std::string_view word) {
  std::string type = to_lower(word);
  if (type == "slave") return "replica";
  if (type == "primary") return "master";
  if (type != "master" && type != "replica" && type != "pubsub" && type != "normal")
    refuse(fmt::format("Unknown client type '{}'", word));
  return type;
}

int64_t to_client_seconds(std::string_view name, std::string_view word) {
  const int64_t seconds =
      to_integer(word, fmt::format("{} is not an integer or out of range", name));
  if (seconds <= 0) refuse(fmt::format("{} should be greater than 0", name));
  return seconds;
}

std::string_view client_ip_of(const Client& client) {
  std::string_view ip = client.link->facts().address;
  ip = ip.substr(0, ip.rfind(':'));
  return ip.starts_with('[') ? ip.substr(1, ip.size() - 2) : ip;
}

}  // namespace

ClientFilter::ClientFilter(const Call& call, const ClientReport& report,
                           const AccessControl& access, bool skips_caller)
    : call_(call), report_(report), access_(access), skips_caller_(skips_caller) {
  for (size_t i = 2; i < call.size(); ++i) {
    if (i + 1 == call.size()) refuse_syntax();
    const std::string option = to_lower(call[i]);
    if (option == "skipme") {
      if (!call.is(++i, "yes") && !call.is(i, "no")) refuse_syntax();
      skips_caller_ = call.is(i, "yes");
      continue;
    }
    const bool negated =
        option.starts_with("not-") && option != "not-idle" && option != "not-maxage";
    const std::string_view name = std::string_view(option).substr(negated ? 4 : 0);
    Test test = name == "id" ? read_ids(i) : to_test(name, call[++i]);
    tests_.push_back(negated ? std::not_fn(std::move(test)) : std::move(test));
  }
}

bool ClientFilter::matches(const Client& client) const {
  if (client.closing == Client::Closing::kNow || client.link == nullptr) return false;
  if (skips_caller_ && &client == &call_.client()) return false;
  return std::ranges::all_of(tests_, [&](const Test& test) { return test(client); });
}

// Leaves `index` at the last of them.
ClientFilter::Test ClientFilter::read_ids(size_t& index) const {
  const bool lists = call_.is(1, "list");
  std::set<uint64_t> ids;
  do {
    ids.insert(
        lists ? to_integer(call_[++index], "Invalid client ID")
              : to_integer_in(call_[++index], 1, INT64_MAX, "client-id should be greater than 0"));
  } while (index + 1 < call_.size() && parse_int64(call_[index + 1]));
  return [ids = std::move(ids)](const Client& client) { return ids.contains(client.id); };
}

ClientFilter::Test ClientFilter::to_test(std::string_view name, std::string_view value) const {
  const auto equals = [value](auto fact) -> Test {
    return [=](const Client& client) { return std::invoke(fact, client) == value; };
  };
  if (name == "addr") return equals([](const Client& each) { return each.link->facts().address; });
  if (name == "laddr")
    return equals([](const Client& each) { return each.link->facts().local_address; });
  if (name == "ip") return equals(client_ip_of);
  if (name == "name") return equals(&Client::name);
  if (name == "lib-name") return equals(&Client::library_name);
  if (name == "lib-ver") return equals(&Client::library_version);
  if (name == "type") {
    return
        [type = to_client_type(value)](const Client& each) { return client_type_of(each) == type; };
  }
  if (name == "user") {
    const Principal* user = access_.find_user(value);
    if (user == nullptr) refuse(fmt::format("No such user '{}'", value));
    return [user](const Client& each) { return each.user == user; };
  }
  if (name == "maxage" || name == "idle") {
    const auto since = name == "idle" ? &Client::active_unix_ms : &Client::connected_unix_ms;
    return [this, since, least = to_client_seconds(name, value)](const Client& each) {
      return (call_.now_ms() - each.*since) / 1000 >= least;
    };
  }
  if (name == "db") {
    const int64_t number = to_integer(value, "DB is not an integer or out of range");
    const int count = call_.keyspace().database_count();
    if (number < 0 || number >= count)
      refuse(fmt::format("DB number should be between 0 and {}", count - 1));
    return [number](const Client& each) { return each.database == number; };
  }
  if (name == "capa") {
    if (value.find_first_not_of('r') != value.npos)
      refuse(fmt::format("Unknown capa found in the provided filter: {}", value));
    return [value](const Client& each) { return value.empty() || each.follows_redirects; };
  }
  if (name != "flags") refuse_syntax();
  if (value.find_first_not_of("OSMPxbtRBdcuAUreTIiEN") != value.npos)
    refuse(fmt::format("Unknown flags found in the provided filter: {}", value));
  return [this, value](const Client& each) {
    return value.find_first_not_of(report_.flags_of(each)) == value.npos;
  };
}

}  // namespace cowbell
