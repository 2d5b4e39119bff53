// Encodes and decodes messages. Both classes reuse their memory, and neither is thread-safe.
#ifndef ROLLPACK_SCHEMA_CODEC_H_
#define ROLLPACK_SCHEMA_CODEC_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/schema/messages.h"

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
  // Accepts any bytes at any alignment. Makes the checks that need only the message, and leaves
  // those that depend on the session to checks.h. The result's spans point into `frame` or into
  // this decoder, and are valid until the next call. A message of another protocol version fails
  // with kFailedPrecondition.
  absl::StatusOr<Message> Decode(std::span<const uint8_t> frame);

 private:
  std::vector<uint64_t> aligned_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_CODEC_H_
