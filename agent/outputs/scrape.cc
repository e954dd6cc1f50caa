#include "agent/outputs/scrape.h"

#include <prometheus/text_serializer.h>

#include "agent/model/record_json.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

// One byte that is not UTF-8 would make Prometheus refuse the whole scrape. Escapes, unlike
// replacement characters, keep two such names apart.
std::string valid_label(const std::string& whole) {
  std::string text = whole.substr(0, Scrape::kLongestLabelBytes);
  const bool ascii = std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
  if (ascii || Json::parse(json_text(text)) == text) return text;
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

void Scrape::begin_target(const Labels& labels) {
  ++target_;
  left_out_ = 0;
  target_labels_.clear();
  for (const auto& [label, value] : labels) target_labels_.push_back({label, valid_label(value)});
}

prometheus::ClientMetric* Scrape::add(std::string_view name, std::string_view help,
                                      prometheus::MetricType type, const Labels& labels) {
  auto named = by_name_.find(name);
  if (named == by_name_.end()) {
    named = by_name_.emplace(name, Family{families_.size(), target_}).first;
    families_.push_back({std::string(name), std::string(help), type});
  }
  Family& family = named->second;
  std::vector<prometheus::ClientMetric>& series = families_[family.position].metric;
  if (std::exchange(family.target, target_) != target_) family.its_first = series.size();
  if (target_ != 0 && series.size() - family.its_first >= kMostSeriesOfAName) {
    ++left_out_;
    return nullptr;
  }
  prometheus::ClientMetric metric;
  metric.label.reserve(target_labels_.size() + labels.size());
  for (const auto& label : target_labels_) {
    const auto has_its_name = [&](const auto& own) { return own.first == label.name; };
    if (std::none_of(labels.begin(), labels.end(), has_its_name)) metric.label.push_back(label);
  }
  for (const auto& [label, value] : labels) metric.label.push_back({label, valid_label(value)});
  const auto is_twin = [&](const prometheus::ClientMetric& other) {
    return std::equal(metric.label.rbegin(), metric.label.rend(), other.label.rbegin(),
                      other.label.rend());
  };
  if (target_ != 0 &&
      std::any_of(series.begin() + ptrdiff_t(family.its_first), series.end(), is_twin)) {
    ++left_out_;
    return nullptr;
  }
  return &series.emplace_back(std::move(metric));
}

void Scrape::gauge(std::string_view name, std::string_view help, const Labels& labels,
                   std::optional<double> value) {
  if (!value) return;
  if (auto* metric = add(name, help, prometheus::MetricType::Gauge, labels)) {
    metric->gauge.value = *value;
  }
}

void Scrape::counter(std::string_view name, std::string_view help, const Labels& labels,
                     std::optional<double> value) {
  if (!value) return;
  if (auto* metric = add(name, help, prometheus::MetricType::Counter, labels)) {
    metric->counter.value = *value;
  }
}

void Scrape::histogram(std::string_view name, std::string_view help, const Labels& labels,
                       const Buckets& buckets, double sum) {
  auto* metric = add(name, help, prometheus::MetricType::Histogram, labels);
  if (metric == nullptr) return;
  for (const auto& [bound, count] : buckets) metric->histogram.bucket.push_back({count, bound});
  metric->histogram.sample_count = buckets.back().second;
  metric->histogram.sample_sum = sum;
}

void Scrape::summary(std::string_view name, std::string_view help, const Labels& labels,
                     const Quantiles& quantiles, uint64_t count, double sum) {
  constexpr size_t kMostQuantiles = 8;
  auto* metric = add(name, help, prometheus::MetricType::Summary, labels);
  if (metric == nullptr) return;
  auto& kept = metric->summary.quantile;
  for (const auto& [quantile, value] : quantiles) {
    if (kept.size() == kMostQuantiles || (!kept.empty() && kept.back().quantile == quantile)) {
      ++left_out_;
    } else {
      kept.push_back({quantile, value});
    }
  }
  metric->summary.sample_count = count;
  metric->summary.sample_sum = sum;
}

std::string Scrape::text() const { return prometheus::TextSerializer().Serialize(families_); }

}  // namespace cowbell::agent
