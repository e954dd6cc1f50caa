#pragma once

// INFO's fields on keys: how many there are, and their hits, expiry and eviction.

namespace cowbell {

class Evictor;
class Expirer;
class Info;
class InfoText;
class Keyspace;
struct Hooks;

class KeyspaceInfo {
 public:
  KeyspaceInfo(Keyspace& keyspace, Evictor& evictor, Expirer& expirer, Hooks& hooks, Info& info);

 private:
  void write_life_cycle(InfoText& text) const;
  void write_keyspace(InfoText& text) const;

  Keyspace& keyspace_;
  Evictor& evictor_;
  Expirer& expirer_;
};

}  // namespace cowbell
