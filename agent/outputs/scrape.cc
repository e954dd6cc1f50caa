#include "agent/outputs/scrape.h"

#include <prometheus/text_serializer.h>

#include "agent/model/record_json.h"

namespace cowbell::agent {
namespace {

// One byte that is not UTF-8 would make Prometheus refuse the whole scrape.
std::string valid_label(const std::string& text) {
  const bool ascii = std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
  return ascii ? text : Json::parse(json_text(text)).get<std::string>();
}

}  // namespace

prometheus::ClientMetric& Scrape::add(std::string_view name, std::string_view help,
                                      prometheus::MetricType type, const Labels& labels) {
  auto position = positions_.find(name);
  if (position == positions_.end()) {
    position = positions_.emplace(name, families_.size()).first;
    families_.push_back({std::string(name), std::string(help), type});
  }
  prometheus::ClientMetric& metric = families_[position->second].metric.emplace_back();
  if (!target_.empty()) metric.label.push_back({"target", valid_label(target_)});
  for (const auto& [label, value] : labels) metric.label.push_back({label, valid_label(value)});
  return metric;
}

void Scrape::gauge(std::string_view name, std::string_view help, const Labels& labels,
                   std::optional<double> value) {
  if (value) add(name, help, prometheus::MetricType::Gauge, labels).gauge.value = *value;
}

void Scrape::counter(std::string_view name, std::string_view help, const Labels& labels,
                     std::optional<double> value) {
  if (value) add(name, help, prometheus::MetricType::Counter, labels).counter.value = *value;
}

void Scrape::histogram(std::string_view name, std::string_view help, const Labels& labels,
                       const Buckets& buckets, double sum) {
  auto& histogram = add(name, help, prometheus::MetricType::Histogram, labels).histogram;
  for (const auto& [bound, count] : buckets) histogram.bucket.push_back({count, bound});
  histogram.sample_count = buckets.back().second;
  histogram.sample_sum = sum;
}

void Scrape::summary(std::string_view name, std::string_view help, const Labels& labels,
                     const Quantiles& quantiles, uint64_t count, double sum) {
  auto& summary = add(name, help, prometheus::MetricType::Summary, labels).summary;
  for (const auto& [quantile, value] : quantiles) summary.quantile.push_back({quantile, value});
  summary.sample_count = count;
  summary.sample_sum = sum;
}

std::string Scrape::text() const { return prometheus::TextSerializer().Serialize(families_); }

}  // namespace cowbell::agent
