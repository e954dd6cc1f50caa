#include "agent/daemon/http_access.h"

#include <crypt.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>

#include "agent/sources/endpoint.h"
#include "agent/sources/split.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kMostDebtUs = 20'000'000;
constexpr size_t kMostRemembered = 256;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// "NAME:PASSWORD", or nothing if it is not base64.
std::string decode_basic(std::string_view encoded) {
  std::string decoded(encoded.size() + 1, '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()), bytes_of(encoded),
                  static_cast<int>(encoded.size()));
  return decoded.substr(0, decoded.find('\0'));
}

bool has_hash(const std::string& password, const std::string& hash) {
  const auto scratch = std::make_unique<crypt_data>();
  const char* computed = crypt_rn(password.c_str(), hash.c_str(), scratch.get(), sizeof(*scratch));
  return computed != nullptr && CRYPTO_memcmp(computed, hash.data(), hash.size()) == 0;
}

}  // namespace

bool HttpAccess::allows_host(std::string_view host_header) const {
  // Only clients other than browsers leave the header out.
  if (!on_loopback_ || host_header.empty()) return true;
  const std::string host =
      to_lower(host_header.starts_with('[') ? host_header.substr(1, host_header.find(']') - 1)
                                            : host_header.substr(0, host_header.find(':')));
  return is_loopback(host) || std::find(config_.allowed_hosts.begin(), config_.allowed_hosts.end(),
                                        host) != config_.allowed_hosts.end();
}

HttpAccess::Login HttpAccess::check(const std::string& authorization_header) {
  if (config_.users.empty()) return Login::kAccepted;
  const auto words = split_at(authorization_header, " ");
  if (words.size() != 2 || !equals_ignoring_case(words[0], "Basic")) return Login::kRefused;
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(bytes_of(words[1]), words[1].size(), reinterpret_cast<unsigned char*>(digest.data()));
  if (accepted_.contains(digest)) return Login::kAccepted;

  const int64_t began_us = clock_.monotonic_us();
  if (debt_until_us_ > began_us + kMostDebtUs) return Login::kTooManyAttempts;
  const std::string login = decode_basic(words[1]);
  const size_t colon = login.find(':');
  const auto user = config_.users.find(login.substr(0, colon));
  // An unknown name takes as long as a wrong password.
  const bool known = user != config_.users.end() && colon != std::string::npos;
  const bool matches =
      has_hash(login.substr(colon + 1), (known ? user : config_.users.begin())->second);
  debt_until_us_ = std::max(debt_until_us_, began_us) + 10 * (clock_.monotonic_us() - began_us);
  if (!known || !matches) return Login::kRefused;
  if (accepted_.size() == kMostRemembered) accepted_.clear();
  accepted_.insert(digest);
  return Login::kAccepted;
}

}  // namespace cowbell::agent
