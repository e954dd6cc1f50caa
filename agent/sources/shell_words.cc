#include "agent/sources/shell_words.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

namespace cowbell::agent {

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char character) {
    return std::isalnum(character) ||
           std::string_view("-_./:").find(character) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return word;
  std::string quoted = "'";
  for (const char character : word) {
    quoted += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return quoted + "'";
}

std::string target_options(const Endpoint& endpoint) {
  std::string url = endpoint.name();
  if (!endpoint.user.empty()) url.insert(url.find("//") + 2, endpoint.user + "@");
  std::string options = "--target " + shell_word(url);
  const auto add_file = [&](const std::string& flag, const std::string& path) {
    if (path.empty()) return;
    std::error_code ignored;
    options += " " + flag + " " + shell_word(std::filesystem::absolute(path, ignored));
  };
  add_file("--password-file", endpoint.password_file);
  if (endpoint.transport != Endpoint::Transport::kTls) return options;
  add_file("--tls-ca", endpoint.tls.ca);
  add_file("--tls-cert", endpoint.tls.certificate);
  add_file("--tls-key", endpoint.tls.key);
  if (!endpoint.tls.server_name.empty()) {
    options += " --tls-server-name " + shell_word(endpoint.tls.server_name);
  }
  return options;
}

}  // namespace cowbell::agent
