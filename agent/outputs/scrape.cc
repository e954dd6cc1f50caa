#include "agent/outputs/scrape.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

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

void append_number(std::string& text, double value) {
  if (std::isinf(value)) {
    text += value > 0 ? "+Inf" : "-Inf";
  } else if (std::abs(value) < 1e15 && value == std::trunc(value)) {
    text += fmt::format_int(static_cast<int64_t>(value)).c_str();
  } else {
    // A bucket's bound is a label, so its spelling is part of the series' name.
    fmt::format_to(std::back_inserter(text), "{:.16g}", value);
  }
}

void append_label(std::string& text, std::string_view name, std::string_view value) {
  if (!text.empty()) text += ',';
  text.append(name).append("=\"");
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  text += '"';
}

}  // namespace

void Scrape::begin_target(const Labels& labels) {
  ++target_;
  left_out_ = 0;
  target_labels_.clear();
  for (const auto& [label, value] : labels) {
    append_label(target_labels_.emplace_back(label, "").second, label, valid_label(value));
  }
}

Scrape::Family* Scrape::begin_series(std::string_view name, std::string_view help,
                                     std::string_view type, const Labels& labels) {
  auto named = by_name_.find(name);
  if (named == by_name_.end()) {
    Family& added = families_.emplace_back(Family{
        std::string(name), fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type)});
    named = by_name_.emplace(added.name, &added).first;
  }
  Family& family = *named->second;
  if (std::exchange(family.target, target_) != target_) family.its_labels.clear();
  if (family.its_labels.size() >= kMostSeriesOfAName) {
    ++left_out_;
    return nullptr;
  }
  labels_.clear();
  for (const auto& target_label : target_labels_) {
    const auto has_its_name = [&](const auto& own) { return own.first == target_label.first; };
    if (std::ranges::any_of(labels, has_its_name)) continue;
    labels_.append(labels_.empty() ? "" : ",").append(target_label.second);
  }
  for (const auto& [label, value] : labels) append_label(labels_, label, valid_label(value));
  if (target_ == 0) return &family;
  if (std::ranges::find(family.its_labels, labels_) != family.its_labels.end()) {
    ++left_out_;
    return nullptr;
  }
  family.its_labels.push_back(labels_);
  return &family;
}

void Scrape::print(Family& family, std::string_view suffix, double value,
                   std::optional<Bound> bound) const {
  std::string& text = family.text;
  text.append(family.name).append(suffix);
  if (!labels_.empty() || bound) {
    text.append("{").append(labels_);
    if (bound) {
      text.append(labels_.empty() ? "" : ",").append(bound->label).append("=\"");
      append_number(text, bound->value);
      text += '"';
    }
    text += '}';
  }
  text += ' ';
  append_number(text, value);
  text += '\n';
}

void Scrape::gauge(std::string_view name, std::string_view help, const Labels& labels,
                   std::optional<double> value) {
  if (!value) return;
  if (Family* family = begin_series(name, help, "gauge", labels)) print(*family, "", *value);
}

void Scrape::counter(std::string_view name, std::string_view help, const Labels& labels,
                     std::optional<double> value) {
  if (!value) return;
  if (Family* family = begin_series(name, help, "counter", labels)) print(*family, "", *value);
}

void Scrape::histogram(std::string_view name, std::string_view help, const Labels& labels,
                       const Buckets& buckets, double sum) {
  Family* family = begin_series(name, help, "histogram", labels);
  if (family == nullptr) return;
  print(*family, "_count", static_cast<double>(buckets.back().second));
  print(*family, "_sum", sum);
  for (const auto& [bound, count] : buckets) {
    print(*family, "_bucket", static_cast<double>(count), Bound{"le", bound});
  }
}

void Scrape::summary(std::string_view name, std::string_view help, const Labels& labels,
                     const Quantiles& quantiles, uint64_t count, double sum) {
  constexpr size_t kMostQuantiles = 8;
  Family* family = begin_series(name, help, "summary", labels);
  if (family == nullptr) return;
  print(*family, "_count", static_cast<double>(count));
  print(*family, "_sum", sum);
  size_t printed = 0;
  double last = 0;
  for (const auto& [quantile, value] : quantiles) {
    if (printed == kMostQuantiles || (printed > 0 && last == quantile)) {
      ++left_out_;
      continue;
    }
    print(*family, "", value, Bound{"quantile", quantile});
    last = quantile;
    ++printed;
  }
}

std::string Scrape::text() const {
  size_t size = 0;
  for (const Family& family : families_) size += family.text.size();
  std::string text;
  text.reserve(size);
  for (const Family& family : families_) text += family.text;
  return text;
}

}  // namespace cowbell::agent
