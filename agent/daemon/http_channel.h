#pragma once

// What the daemon and its HTTP process say to each other over a socket pair. A message is a
// Header and then two byte strings. The daemon, which holds the capabilities, reads nothing from
// the network but these.
//
//   To the daemon:        a request's id; its path; its query's names and values, each ended by
//   NUL. To the HTTP process:  that id and a status; the content type; the body.
//                         Or the id 0; nothing; the WebConfig as JSON.

#include <cstdint>
#include <map>
#include <string>

namespace cowbell::agent {

inline constexpr const char* kHttpProcessName = "cowbell-http";
// The descriptors that the HTTP process starts with.
inline constexpr int kHttpListener = 3;
inline constexpr int kHttpChannel = 4;
inline constexpr uint32_t kLongestRequestBytes = 16 << 10;

struct ChannelHeader {
  uint32_t id = 0;
  uint32_t status = 0;
  uint32_t first_bytes = 0;
  uint32_t second_bytes = 0;
};

struct HttpRequest {
  // Empty if the query lacks it.
  std::string value(const std::string& name) const {
    const auto found = query.find(name);
    return found == query.end() ? "" : found->second;
  }

  std::string path;
  std::map<std::string, std::string> query;
};

struct HttpAnswer {
  uint32_t status = 200;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

}  // namespace cowbell::agent
