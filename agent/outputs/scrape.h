#pragma once

#include <prometheus/metric_family.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/model/metric_sink.h"

namespace cowbell::agent {

// Gathers the samples of one scrape into families, and prints them.
class Scrape final : public MetricSink {
 public:
  // Upper bounds with cumulative counts, the last bound infinite.
  using Buckets = std::vector<std::pair<double, uint64_t>>;
  using Quantiles = std::vector<std::pair<double, double>>;

  void gauge(std::string_view name, std::string_view help, const Labels& labels,
             std::optional<double> value) override;
  void counter(std::string_view name, std::string_view help, const Labels& labels,
               std::optional<double> value) override;
  void histogram(std::string_view name, std::string_view help, const Labels& labels,
                 const Buckets& buckets, double sum);
  void summary(std::string_view name, std::string_view help, const Labels& labels,
               const Quantiles& quantiles, uint64_t count, double sum);

  // Labels the samples that follow. Empty for those of the host.
  void set_target(std::string target) { target_ = std::move(target); }
  std::string text() const;

 private:
  prometheus::ClientMetric& add(std::string_view name, std::string_view help,
                                prometheus::MetricType type, const Labels& labels);

  std::string target_;
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, size_t, std::less<>> positions_;
};

// A figure in other units, if it is known.
template <typename Number>
std::optional<double> divided(std::optional<Number> value, double by) {
  return value ? std::optional(static_cast<double>(*value) / by) : std::nullopt;
}

}  // namespace cowbell::agent
