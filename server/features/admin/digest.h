#pragma once

// Fingerprints of the data, equal to those that Redis's DEBUG DIGEST gives for the same contents.
// They tell whether a key has a TTL but not how long, and leave out a stream's groups.

#include <string>

namespace cowbell {

class Entry;
class Keyspace;

// Forty hex digits. All are 0 for no entry, and for no keys.
std::string digest_of_value(const Entry* entry);
std::string digest_of_keyspace(const Keyspace& keyspace);

}  // namespace cowbell
