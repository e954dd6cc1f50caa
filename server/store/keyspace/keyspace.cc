#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Keyspace::Keyspace(const KeyspaceSettings& settings, const ValueContext& context,
                   Worker& lazy_free_worker)
    : settings_(settings),
      context_(context),
      access_(settings, context.random, now_ms_,
              [this] { return settings_.evicts_only_timed_keys() ? timed_size() : size(); }),
      lazy_free_(context.heap, lazy_free_worker) {
  for (int number = 0; number < settings.databases; ++number) {
    databases_.push_back(std::make_unique<Database>(*this, number));
  }
}

Keyspace::~Keyspace() = default;

size_t Keyspace::size() const {
  size_t keys = 0;
  for (const auto& database : databases_) keys += database->size();
  return keys;
}

size_t Keyspace::timed_size() const {
  size_t keys = 0;
  for (const auto& database : databases_) keys += database->timed_size();
  return keys;
}

}  // namespace cowbell
