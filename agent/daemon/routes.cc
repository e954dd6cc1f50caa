#include "agent/daemon/routes.h"

#include "agent/daemon/page.h"
#include "agent/outputs/api.h"
#include "agent/outputs/metrics.h"
#include "common/numbers.h"

namespace cowbell::agent {

HttpAnswer answer_request(const Exposition& exposition, const HttpRequest& request) {
  constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
  const std::string& path = request.path;
  if (path == "/metrics") return {200, metrics_text(exposition), kMetricsType};
  if (path == "/scrape") {
    if (request.value("target").empty()) return {400, "Name a target: /scrape?target=URL\n"};
    const auto target = exposition.target_to_scrape(request.value("target"));
    if (!target) return {403, "The configuration does not allow that target.\n"};
    return {200, target_metrics_text(exposition, *target->state()), kMetricsType};
  }
  if (path == "/healthz") {
    return exposition.healthy() ? HttpAnswer{200, "ok\n"}
                                : HttpAnswer{503, "A watcher is stuck.\n"};
  }
  if (const std::optional<PageFile> file = page_file(path)) {
    return {200, std::string(file->contents), file->type};
  }
  ApiQuery query{.target = request.value("target"), .id = request.value("id")};
  if (const std::string limit = request.value("limit"); !limit.empty()) {
    const int64_t count = parse_int64(limit).value_or(-1);
    if (count < 0) return {400, "limit is a whole number.\n"};
    query.limit = count;
  }
  for (const auto& [name, time] :
       {std::pair{"from", &query.from_unix_ms}, {"to", &query.to_unix_ms}}) {
    if (request.value(name).empty()) continue;
    *time = parse_int64(request.value(name)).value_or(-1);
    if (**time < 0) return {400, "from and to are milliseconds since 1970.\n"};
  }
  if (query.to_unix_ms && query.from_unix_ms >= query.to_unix_ms) {
    return {400, "from comes before to.\n"};
  }
  if (path == "/api/v1/timeline" && query.target.empty()) {
    return {400, "Name a target: /api/v1/timeline?target=URL\n"};
  }
  std::optional<std::string> json = api_answer(exposition, path, query);
  if (!json) return {404, "No such path or target.\n"};
  return {200, std::move(*json), "application/json"};
}

}  // namespace cowbell::agent
