#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cowbell::agent {

using Labels = std::vector<std::pair<std::string, std::string>>;

// Takes the samples of one scrape. A sample without a value is left out.
class MetricSink {
 public:
  virtual ~MetricSink() = default;
  virtual void gauge(std::string_view name, std::string_view help, const Labels& labels,
                     std::optional<double> value) = 0;
  virtual void counter(std::string_view name, std::string_view help, const Labels& labels,
                       std::optional<double> value) = 0;
};

}  // namespace cowbell::agent
