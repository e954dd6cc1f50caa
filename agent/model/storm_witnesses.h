#pragma once

// Sums up who wrote and which keys came and went during one storm, in bounded memory. Keys are
// folded to prefixes as they arrive.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/storm_record.h"
#include "agent/sources/key_samples.h"

namespace cowbell::agent {

// What was asked of the server after one poll. What was not asked, or was refused, is absent.
struct StormSamples {
  std::optional<FlowSamples> flow;
  std::optional<std::vector<SizedKey>> keys;
  std::optional<std::vector<ClientSighting>> clients;
};

// Whether the command, named as the server's statistics name it, can add data.
bool adds_data(std::string_view command);

class StormWitnesses {
 public:
  // `calm` is the latest that was sampled before the storm.
  StormWitnesses(const StormSamples& calm, int prefix_depth);

  void add(const StormSamples& samples);

  // What the server itself saw added, if it samples that.
  std::optional<int64_t> written_bytes() const { return written_bytes_; }
  // The key that grew most or, of those sampled, was largest and new.
  const PrefixBytes& largest_key() const { return largest_key_; }
  // The median size of a sampled key over what it was before. Absent without both.
  std::optional<double> typical_key_growth() const;
  int64_t peak_output_bytes() const { return peak_output_bytes_; }
  int64_t peak_input_bytes() const { return peak_input_bytes_; }

  // Fills in the clients and prefixes of a record that has its cause and bytes.
  void describe(StormRecord& storm) const;

 private:
  using Amounts = std::map<std::string, double>;
  struct Census {
    Amounts bytes_by_prefix;
    int64_t median_bytes = 0;
  };
  struct Suspect {
    StormClient client;
    double weight = 0;  // Bytes written or, where those are not known, sightings.
  };

  Census census_of(const std::vector<SizedKey>& keys) const;
  void add_flow(const FlowSamples& flow);
  void add_keys(const std::vector<SizedKey>& keys);
  void add_clients(const std::vector<ClientSighting>& clients);
  Suspect& suspect(const std::string& address, const std::string& name);

  int prefix_depth_;
  std::optional<int64_t> written_bytes_;
  Amounts grown_;
  Amounts evicted_;
  std::map<size_t, PrefixBytes> growth_by_key_;  // By the hash of the key, as is the next.
  std::map<size_t, int64_t> sizes_before_;
  PrefixBytes largest_key_;
  std::optional<Census> census_before_;
  std::optional<Census> census_;
  std::map<std::string, Suspect> suspects_;
  std::map<int64_t, ClientSighting> calm_clients_;
  std::map<int64_t, int64_t> sent_bytes_;  // By client, when last seen.
  int64_t newest_client_ = INT64_MAX;      // Of the latest list.
  int64_t peak_output_bytes_ = 0;
  int64_t peak_input_bytes_ = 0;
};

}  // namespace cowbell::agent
