#pragma once

// Records as JSON, for the store and the API. A figure that was not measured has no key.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "agent/model/records.h"

namespace cowbell::agent {

using Json = nlohmann::json;

void to_json(Json& json, const SaveRecord& save);
void to_json(Json& json, const StallRecord& stall);
void to_json(Json& json, const OngoingStall& stall);
// These throw Json::exception if a key is missing or has the wrong type.
void from_json(const Json& json, SaveRecord& save);
void from_json(const Json& json, StallRecord& stall);

template <typename Value>
void put(Json& object, const char* key, const std::optional<Value>& value) {
  if (value) object[key] = *value;
}

// Bytes that are not UTF-8 are replaced.
std::string json_text(const Json& json, int indent = -1);

}  // namespace cowbell::agent
