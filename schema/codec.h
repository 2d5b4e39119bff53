// Messages to bytes and back. Both classes reuse their memory, and serve one thread each.
#ifndef ROLLPACK_SCHEMA_CODEC_H_
#define ROLLPACK_SCHEMA_CODEC_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "schema/messages.h"

namespace rollpack {

class Encoder {
 public:
  Encoder();
  ~Encoder();

  // The bytes stay valid until the next call.
  std::span<const uint8_t> Encode(const Message& message);

 private:
  struct Builder;
  std::unique_ptr<Builder> builder_;
};

class Decoder {
 public:
  // Accepts any bytes at any alignment. Checks all that a message can say of itself; what depends
  // on the session is left to "schema/checks.h". The result's views point into `frame` or into this
  // decoder, until its next call. Another protocol version gives kFailedPrecondition.
  absl::StatusOr<Message> Decode(std::span<const uint8_t> frame);

 private:
  std::vector<uint64_t> aligned_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_CODEC_H_
