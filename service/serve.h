// A replay buffer alone, as a service.
#ifndef ROLLPACK_SERVICE_SERVE_H_
#define ROLLPACK_SERVICE_SERVE_H_

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/status.h>

#include "service/configs.h"

namespace rollpack {

struct ServeOptions {
  ServeConfig config;
  std::filesystem::path folder;
  std::string address;
  Security security;
  std::function<bool()> stop;  // Asked often.
  std::function<void(const std::string& address, int64_t rows)> on_listening;
};

// Restores the folder's buffer if it has one, serves it, and saves it on a timer and at the end.
absl::Status Serve(const ServeOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_H_
