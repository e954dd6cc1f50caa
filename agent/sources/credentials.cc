#include "agent/sources/credentials.h"

#include <cstdlib>

#include "agent/sources/split.h"
#include "agent/sources/stream.h"
#include "common/kernel.h"

namespace cowbell::agent {

Result<std::string> read_password(const std::string& path) {
  const Result<std::string> text = read_file(path);
  COWBELL_TRY(text);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::vector<std::string_view> lines =
      split_at(std::string_view(*text).substr(text->starts_with(kByteOrderMark) ? 3 : 0), "\r\n");
  std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty(); });
  if (lines.size() != 1) return fail(path + " must hold one line: the password");
  return std::string(lines[0]);
}

Result<Endpoint> endpoint_with_credentials(std::string_view url, const std::string& password_file,
                                           const TlsFiles& tls) {
  Result<Endpoint> endpoint = Endpoint::parse(url);
  COWBELL_TRY(endpoint);
  endpoint->password_file = password_file;
  if (!password_file.empty()) {
    COWBELL_TRY(read_password(password_file).map([&](auto line) { endpoint->password = line; }));
  } else if (const char* password = std::getenv("COWBELL_PASSWORD")) {
    endpoint->password = password;
  }
  if (endpoint->transport == Endpoint::Transport::kTls) COWBELL_TRY(load_tls_files(tls, *endpoint));
  return endpoint;
}

}  // namespace cowbell::agent
