// A server's part of a line of metrics (docs/runs.md).
#ifndef ROLLPACK_SERVICE_SERVER_REPORT_H_
#define ROLLPACK_SERVICE_SERVER_REPORT_H_

#include <nlohmann/json.hpp>

#include "rollpack/service/latencies.h"
#include "rollpack/service/server_options.h"

namespace rollpack {

inline nlohmann::json ServerReport(const ServerStats& stats, const Latencies& latencies) {
  nlohmann::json report = {{"actors", stats.actors},
                           {"clients", stats.clients},
                           {"refused_messages", stats.refused_messages},
                           {"refused_keys", stats.refused_keys},
                           {"queues",
                            {{"unrecorded", stats.ledger.held},
                             {"unanswered", stats.unanswered},
                             {"inference", stats.inference},
                             {"writes", stats.writes},
                             {"samples", stats.samples}}}};
  for (size_t i = 0; stats.actors_by_thread.size() > 1 && i < stats.actors_by_thread.size(); ++i)
    report["actors_by_thread"][std::to_string(i)] = stats.actors_by_thread[i];
  for (const auto& [name, share] : {std::pair{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}}) {
    if (latencies.count() > 0)
      report["inference_us"][name] = std::round(latencies.Percentile(share));
  }
  return report;
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_REPORT_H_
