#pragma once

// The filters of CLIENT KILL and CLIENT LIST.

#include <functional>
#include <string_view>
#include <vector>

namespace cowbell {

class AccessControl;
class Call;
class ClientReport;
struct Client;

class ClientFilter {
 public:
  // Reads the call's words from the third on, and refuses what is not a filter. It must not outlive
  // the call. `skips_caller` holds unless SKIPME is given.
  ClientFilter(const Call& call, const ClientReport& report, const AccessControl& access,
               bool skips_caller);

  // Whether every filter holds.
  bool matches(const Client& client) const;

 private:
  using Test = std::function<bool(const Client&)>;

  Test read_ids(size_t& index) const;
  Test to_test(std::string_view name, std::string_view value) const;

  const Call& call_;
  const ClientReport& report_;
  const AccessControl& access_;
  bool skips_caller_;
  std::vector<Test> tests_;
};

}  // namespace cowbell
