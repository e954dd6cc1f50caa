#include <curl/curl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "agent/cli/subcommand.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLargestAnswer = 256 << 20;

size_t append_answer(char* data, size_t /*unit*/, size_t size, void* answer) {
  auto& text = *static_cast<std::string*>(answer);
  if (text.size() + size > kLargestAnswer) return 0;
  text.append(data, size);
  return size;
}

}  // namespace

Result<std::string> ask_agent(const Invocation& invocation, const std::string& path) {
  const std::unique_ptr<CURL, void (*)(CURL*)> request(curl_easy_init(), curl_easy_cleanup);
  std::string url = invocation.agent;
  if (url.find('@') != std::string::npos) {
    return fail("--agent takes no login; use --agent-user and COWBELL_AGENT_PASSWORD");
  }
  if (url.ends_with('/')) url.pop_back();
  url += path;
  std::string answer;
  curl_easy_setopt(request.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(request.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(request.get(), CURLOPT_PROXY, "");
  const char* password = std::getenv("COWBELL_AGENT_PASSWORD");
  for (const auto& [option, text] : {std::pair{CURLOPT_USERNAME, invocation.user.c_str()},
                                     {CURLOPT_PASSWORD, password != nullptr ? password : ""},
                                     {CURLOPT_CAINFO, invocation.ca.c_str()},
                                     {CURLOPT_SSLCERT, invocation.certificate.c_str()},
                                     {CURLOPT_SSLKEY, invocation.key.c_str()}}) {
    if (*text != '\0') curl_easy_setopt(request.get(), option, text);
  }
  curl_easy_setopt(request.get(), CURLOPT_TIMEOUT, 10L);
  curl_easy_setopt(request.get(), CURLOPT_WRITEFUNCTION, append_answer);
  curl_easy_setopt(request.get(), CURLOPT_WRITEDATA, &answer);
  if (const CURLcode code = curl_easy_perform(request.get()); code != CURLE_OK) {
    return fail(fmt::format("cannot reach cowbell-agent at {}: {}; start it, or pass --agent",
                            invocation.agent, curl_easy_strerror(code)));
  }
  long status = 0;
  curl_easy_getinfo(request.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status == 401) {
    return fail(invocation.agent + " wants a valid --agent-user and COWBELL_AGENT_PASSWORD");
  }
  if (status != 200) {
    return Failure(
        Error{fmt::format("{} answered {} with HTTP status {}", invocation.agent, path, status),
              status == 404 ? ENOENT : 0});
  }
  return answer;
}

}  // namespace cowbell::agent
