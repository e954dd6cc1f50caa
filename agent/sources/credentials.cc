#include "agent/sources/credentials.h"

#include <cstdlib>

#include "agent/sources/split.h"
#include "agent/sources/stream.h"
#include "common/kernel.h"

namespace cowbell::agent {

Result<Endpoint> endpoint_with_credentials(std::string_view url, const std::string& password_file,
                                           const TlsFiles& tls) {
  Result<Endpoint> endpoint = Endpoint::parse(url);
  COWBELL_TRY(endpoint);
  if (!password_file.empty()) {
    const Result<std::string> text = read_file(password_file);
    COWBELL_TRY(text);
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    std::vector<std::string_view> lines =
        split_at(std::string_view(*text).substr(text->starts_with(kByteOrderMark) ? 3 : 0), "\r\n");
    std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty(); });
    if (lines.size() != 1) return fail(password_file + " must hold one line: the password");
    endpoint->password = lines[0];
  } else if (const char* password = std::getenv("COWBELL_PASSWORD")) {
    endpoint->password = password;
  }
  if (endpoint->transport == Endpoint::Transport::kTls) {
    COWBELL_TRY(check_tls_files(tls));
    endpoint->tls = tls;
  }
  return endpoint;
}

}  // namespace cowbell::agent
