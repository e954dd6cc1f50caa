#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "agent/model/metric_sink.h"

namespace cowbell::agent {

// Prints the samples of one scrape in Prometheus's text format, each with its family. They are
// printed as they come, since a host's servers may have a hundred thousand between them.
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
    std::string name;
    std::string text;
    size_t target = 0;                    // The latest to add to it.
    std::vector<std::string> its_labels;  // Of each of that target's series.
  };
  // The label that tells apart the lines of a histogram or a summary.
  struct Bound {
    std::string_view label;
    double value;
  };

  // Sets the labels that print() uses. Null if the series is left out.
  Family* begin_series(std::string_view name, std::string_view help, std::string_view type,
                       const Labels& labels);
  void print(Family& family, std::string_view suffix, double value,
             std::optional<Bound> bound = {}) const;

  size_t target_ = 0;     // 0 for the host, then counting up.
  Labels target_labels_;  // Each name, and the label as it is printed.
  std::string labels_;
  int64_t left_out_ = 0;
  std::deque<Family> families_;
  std::unordered_map<std::string_view, Family*> by_name_;
};

// A figure in other units, if it is known.
template <typename Number>
std::optional<double> divided(std::optional<Number> value, double by) {
  return value ? std::optional(static_cast<double>(*value) / by) : std::nullopt;
}

}  // namespace cowbell::agent
