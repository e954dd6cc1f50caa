#include "agent/cli/key_survey.h"

#include <algorithm>
#include <array>

#include "common/key_prefix.h"

namespace cowbell::agent {
namespace {

// Cowbell sums a thousand keys in one short command. Another server needs a command for each.
constexpr int64_t kKeysSummedByDefault = 2'000'000;
constexpr int64_t kKeysSampledByDefault = 10'000;
constexpr size_t kFrequenciesPerBatch = 200;

void keep_first(std::vector<KeySurvey::Key>& keys, size_t count) {
  std::ranges::stable_sort(keys, std::greater(), &KeySurvey::Key::figure);
  keys.resize(std::min(keys.size(), count));
}

Status sum_database(const AskServer& ask, DatabaseSize database, double wanted,
                    const SurveyLimits& limits, KeySurvey& survey) {
  COWBELL_TRY(ask_one(ask, {"SELECT", std::to_string(database.number)}));
  std::map<std::string, std::array<double, 3>> totals;
  double examined = 0;
  std::string cursor = "0";
  do {
    const Result<ServerReply> page =
        ask_one(ask, {"KEYSTATS", "SIZES", cursor, std::to_string(limits.prefix_depth)});
    COWBELL_TRY(page);
    if (page->elements.size() < 3) return fail("the server's KEYSTATS is not Cowbell's");
    cursor = page->elements[0].text;
    for (const ServerReply& row : page->elements[1].elements) {
      if (row.elements.size() < 4) continue;
      auto& total = totals[row.elements[0].text];
      for (size_t at = 0; at < total.size(); ++at)
        total[at] += double(row.elements[at + 1].integer);
      examined += double(row.elements[1].integer);
    }
    for (const ServerReply& row : page->elements[2].elements) {
      if (row.elements.size() < 2) continue;
      survey.biggest.push_back({row.elements[0].text, database.number, row.elements[1].integer});
    }
    keep_first(survey.biggest, limits.listed);
  } while (cursor != "0" && examined < wanted);
  const double each = cursor == "0" ? 1 : double(database.keys) / examined;
  for (const auto& [name, total] : totals) {
    KeySurvey::Prefix& prefix = survey.prefixes[name];
    prefix = {prefix.keys + total[0] * each, prefix.bytes + total[1] * each,
              prefix.keys_with_ttl.value_or(0) + total[2] * each};
  }
  survey.keys_examined += int64_t(examined);
  survey.complete = survey.complete && cursor == "0";
  return {};
}

Status survey_by_keystats(const AskServer& ask, const Info& info, const SurveyLimits& limits,
                          KeySurvey& survey) {
  const Result<ServerReply> hot = ask_one(ask, {"KEYSTATS", "HOT"});
  COWBELL_TRY(hot);
  survey.heat = "uses_per_second";
  for (const ServerReply& row : hot->elements) {
    const std::vector<ServerReply>& parts = row.elements;
    if (parts.size() >= 3)
      survey.hottest.push_back({parts[0].text, int(parts[1].integer), parts[2].integer});
  }
  const double share = double(limits.keys > 0 ? limits.keys : kKeysSummedByDefault) /
                       double(std::max<int64_t>(survey.keys, 1));
  for (const DatabaseSize& database : databases_of(info)) {
    COWBELL_TRY(
        sum_database(ask, database, std::max(share * double(database.keys), 1.0), limits, survey));
  }
  return {};
}

// OBJECT FREQ leaves the counter alone, but the server counts each as a hit.
Status read_frequencies(const AskServer& ask, const std::vector<SizedKey>& keys,
                        KeySurvey& survey) {
  for (size_t first = 0, end = 0; first < keys.size(); first = end) {
    COWBELL_TRY(ask_one(ask, {"SELECT", std::to_string(keys[first].database)}));
    std::vector<ServerCommand> commands;
    for (; end < keys.size() && keys[end].database == keys[first].database &&
           end - first < kFrequenciesPerBatch;
         ++end) {
      commands.push_back({"OBJECT", "FREQ", keys[end].key});
    }
    const Result<std::vector<ServerReply>> replies = ask(commands);
    COWBELL_TRY(replies);
    for (size_t at = first; at < end; ++at) {
      const ServerReply& reply = (*replies)[at - first];
      if (reply.is_error()) return {};
      survey.hottest.push_back({keys[at].key, keys[at].database, reply.integer});
    }
  }
  survey.heat = "lfu_counter";
  return {};
}

Status survey_by_samples(const AskServer& ask, const Info& info, const SurveyLimits& limits,
                         KeySurvey& survey) {
  const Result<std::vector<SizedKey>> keys =
      sample_keys(ask, info, limits.keys > 0 ? limits.keys : kKeysSampledByDefault);
  COWBELL_TRY(keys);
  for (const SizedKey& key : *keys) {
    KeySurvey::Prefix& prefix = survey.prefixes[key_prefix(key.key, limits.prefix_depth)];
    prefix.keys += key.stands_for;
    prefix.bytes += key.stands_for * double(key.bytes);
    survey.biggest.push_back({key.key, key.database, key.bytes});
  }
  survey.keys_examined = int64_t(keys->size());
  survey.complete = survey.keys_examined >= survey.keys;
  return info.text("maxmemory_policy").ends_with("lfu") ? read_frequencies(ask, *keys, survey)
                                                        : Status();
}

}  // namespace

Result<KeySurvey> survey_keys(const AskServer& ask, const SurveyLimits& limits) {
  const Result<ServerReply> reply = ask_one(ask, {"INFO"});
  COWBELL_TRY(reply);
  const Info info = Info::parse(reply->text);
  KeySurvey survey{.keys = info.keys()};
  COWBELL_TRY(info.integer("keystats_period") ? survey_by_keystats(ask, info, limits, survey)
                                              : survey_by_samples(ask, info, limits, survey));
  keep_first(survey.biggest, limits.listed);
  keep_first(survey.hottest, limits.listed);
  return survey;
}

}  // namespace cowbell::agent
