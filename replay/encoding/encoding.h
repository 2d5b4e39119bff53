// The forms in which the store can keep a field's values.
#ifndef ROLLPACK_REPLAY_ENCODING_ENCODING_H_
#define ROLLPACK_REPLAY_ENCODING_ENCODING_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "rollpack/spec.h"

namespace rollpack {

// Converts one frame of a field between its plain values and its stored bytes. Encodings have no
// state, so any thread may call them. No pointer needs any alignment.
class Encoding {
 public:
  // The encoding that `field` asks for. A new encoding is chosen here.
  static const Encoding& For(const Field& field);

  virtual ~Encoding() = default;

  // Whether the stored bytes are the values themselves. The store and the gatherer then copy them
  // directly, and call neither Encode nor Decode.
  virtual bool is_plain() const { return false; }

  // How many bytes `count` values take in the store.
  virtual int64_t StoredBytes(int64_t count, DType dtype) const = 0;

  // Returns false if the encoding cannot hold one of the values.
  virtual bool Encode(const std::byte* values, int64_t count, DType dtype,
                      std::byte* stored) const = 0;
  // The error for a row that Encode has rejected, without the field's name.
  virtual std::string DescribeRejection(int64_t row) const = 0;

  // Decodes on the host.
  virtual void Decode(const std::byte* stored, int64_t count, DType dtype,
                      std::byte* values) const = 0;
  // Tells the unpack kernel how to decode on a device: see UnpackMove::value_of_set_bit.
  virtual uint64_t ValueOfSetBit(DType dtype) const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ENCODING_ENCODING_H_
