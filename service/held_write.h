// An Insert or an Update that owns its values, as either side keeps it until it is acknowledged.
#ifndef ROLLPACK_SERVICE_HELD_WRITE_H_
#define ROLLPACK_SERVICE_HELD_WRITE_H_

#include <cstdint>
#include <vector>

#include <zmq.hpp>

#include "schema/checks.h"

namespace rollpack {

struct HeldWrite {
  uint64_t sequence = 0;
  Spec fields;  // Empty for an Update.
  int64_t rows = 0;
  std::vector<int64_t> numbers;  // Streams, or ids.
  std::vector<double> priorities;
  zmq::message_t block;

  int64_t bytes() const {
    return WriteBytes(static_cast<int64_t>(block.size()), numbers, priorities);
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_HELD_WRITE_H_
