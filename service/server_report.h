// A server's part of a line of metrics (docs/runs.md).
#ifndef ROLLPACK_SERVICE_SERVER_REPORT_H_
#define ROLLPACK_SERVICE_SERVER_REPORT_H_

#include <nlohmann/json.hpp>

#include "service/latencies.h"
#include "service/server_options.h"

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
  for (const auto& [name, share] : {std::pair{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}}) {
    if (latencies.count() > 0)
      report["inference_us"][name] = std::round(latencies.Percentile(share));
  }
  return report;
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_REPORT_H_
