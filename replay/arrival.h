// Turns arrays that came from a device into what the buffer takes.
#ifndef ROLLPACK_REPLAY_ARRIVAL_H_
#define ROLLPACK_REPLAY_ARRIVAL_H_

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/convert.h"
#include "replay/inbox.h"
#include "schema/status.h"

namespace rollpack {

// What it returns is valid while it and the arrays are.
class Arrival {
 public:
  // What follows an add's columns in its parcel. Each may be empty.
  enum Extra : uint8_t { kStreams, kPriorities, kWhere, kExtras };

  template <typename T>
  absl::StatusOr<std::span<const T>> Values(const char* name, const Inbox::Array& array,
                                            DType dtype) {
    const absl::StatusOr<const std::byte*> data = As(array, dtype);
    RETURN_IF_ERROR(About(name, data.status()));
    return std::span(reinterpret_cast<const T*>(*data), array.size);
  }

  // Fills `rows` as far as it gets, its streams first.
  absl::Status ReadRows(const Spec& spec, std::span<const Inbox::Array> arrays, Rows& rows) {
    const std::span<const Inbox::Array> extras = arrays.last(kExtras);
    // Should `where` be bad, every stream that was named counts.
    ASSIGN_OR_RETURN(rows.streams, Values<int64_t>("streams", extras[kStreams], DType::kInt64));
    ASSIGN_OR_RETURN(where_, Values<uint8_t>("where", extras[kWhere], DType::kBool));
    const int64_t given = rows.count;
    ASSIGN_OR_RETURN(rows.streams,
                     Values<int64_t>("streams", Chosen(extras[kStreams], given), DType::kInt64));
    ASSIGN_OR_RETURN(
        rows.priorities,
        Values<double>("priorities", Chosen(extras[kPriorities], given), DType::kFloat64));
    for (size_t i = 0; i < spec.size(); ++i) {
      const Inbox::Array array = Chosen(arrays[i], given);
      const absl::StatusOr<const std::byte*> data = As(array, spec[i].dtype);
      if (!data.ok()) return FieldError(spec[i].name, data.status().message());
      columns_.push_back({*data, spec[i].bytes()});
      rows.count = array.size / spec[i].elements();
    }
    rows.columns = columns_;
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<const std::byte*> As(const Inbox::Array& array, DType dtype) {
    if (array.dtype == dtype) return array.data;
    std::byte* const to = converted_.emplace_back(array.size * SizeOf(dtype)).data();
    RETURN_IF_ERROR(Convert(array.data, array.dtype, array.size, to, dtype));
    return to;
  }

  // Moves the chosen rows of an array to its front. One value for all rows stays as it is.
  Inbox::Array Chosen(const Inbox::Array& array, int64_t rows) const {
    if (where_.empty() || rows == 0 || array.size < rows) return array;
    const int64_t bytes = array.size / rows * SizeOf(array.dtype);
    int64_t kept = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (where_[where_.size() > 1 ? row : 0] == 0) continue;
      std::memmove(array.data + kept++ * bytes, array.data + row * bytes, bytes);
    }
    return {array.data, array.size / rows * kept, array.dtype};
  }

  std::span<const uint8_t> where_;
  std::vector<Column> columns_;
  std::vector<std::vector<std::byte>> converted_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ARRIVAL_H_
