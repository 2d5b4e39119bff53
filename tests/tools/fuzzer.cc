// libFuzzer's way in. ROLLPACK_FUZZ names the target.

#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("ROLLPACK_FUZZ");
  static const auto target = rollpack::FuzzTargets().at(name != nullptr ? name : "message");
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
