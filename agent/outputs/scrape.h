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

  // The samples that follow are one target's, and get these labels. A server chooses many of their
  // other labels, so they are bounded, and one that would repeat another is left out.
  void begin_target(const Labels& labels);
  int64_t left_out() const { return left_out_; }
  std::string text() const;

  static constexpr size_t kMostSeriesOfAName = 512;
  static constexpr size_t kLongestLabelBytes = 512;

 private:
  struct Family {
    size_t position = 0;
    size_t target = 0;     // The latest to add to it.
    size_t its_first = 0;  // Where that target's series begin.
  };

  // Null if it is left out.
  prometheus::ClientMetric* add(std::string_view name, std::string_view help,
                                prometheus::MetricType type, const Labels& labels);

  size_t target_ = 0;  // 0 for the host, then counting up.
  std::vector<prometheus::ClientMetric::Label> target_labels_;
  int64_t left_out_ = 0;
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, Family, std::less<>> by_name_;
};

// A figure in other units, if it is known.
template <typename Number>
std::optional<double> divided(std::optional<Number> value, double by) {
  return value ? std::optional(static_cast<double>(*value) / by) : std::nullopt;
}

}  // namespace cowbell::agent
