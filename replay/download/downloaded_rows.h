// Converts downloaded arrays to the Rows and dtypes that the buffer takes.
#ifndef ROLLPACK_REPLAY_DOWNLOAD_DOWNLOADED_ROWS_H_
#define ROLLPACK_REPLAY_DOWNLOAD_DOWNLOADED_ROWS_H_

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/download/download_queue.h"
#include "rollpack/replay/convert.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// The spans and rows that the methods return are valid while this object and the arrays live.
class DownloadedRows {
 public:
  // The arrays that follow the columns in the download of an add. Each may be empty.
  enum Extra : uint8_t { kStreams, kPriorities, kWhere, kExtras };

  template <typename T>
  absl::StatusOr<std::span<const T>> Values(const char* name, const DownloadQueue::Array& array,
                                            DType dtype) {
    const absl::StatusOr<const std::byte*> data = ConvertedTo(array, dtype);
    RETURN_IF_ERROR(About(name, data.status()));
    return std::span(reinterpret_cast<const T*>(*data), array.size);
  }

  // Fills `rows` with the rows that `where` selects. On entry, `rows.count` is the number of rows
  // downloaded. The streams are read first, so that after a failure the caller can close them.
  absl::Status ReadRows(const Spec& spec, std::span<const DownloadQueue::Array> arrays,
                        Rows& rows) {
    const std::span<const DownloadQueue::Array> extras = arrays.last(kExtras);
    // Read all the streams first, so that the caller closes them all if `where` is invalid.
    ASSIGN_OR_RETURN(rows.streams, Values<int64_t>("streams", extras[kStreams], DType::kInt64));
    ASSIGN_OR_RETURN(where_, Values<uint8_t>("where", extras[kWhere], DType::kBool));
    const int64_t given = rows.count;
    ASSIGN_OR_RETURN(
        rows.streams,
        Values<int64_t>("streams", KeepSelectedRows(extras[kStreams], given), DType::kInt64));
    ASSIGN_OR_RETURN(rows.priorities,
                     Values<double>("priorities", KeepSelectedRows(extras[kPriorities], given),
                                    DType::kFloat64));
    for (size_t i = 0; i < spec.size(); ++i) {
      const DownloadQueue::Array array = KeepSelectedRows(arrays[i], given);
      const absl::StatusOr<const std::byte*> data = ConvertedTo(array, spec[i].dtype);
      if (!data.ok()) return FieldError(spec[i].name, data.status().message());
      columns_.push_back({*data, spec[i].bytes()});
      rows.count = array.size / spec[i].elements();
    }
    rows.columns = columns_;
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<const std::byte*> ConvertedTo(const DownloadQueue::Array& array, DType dtype) {
    if (array.dtype == dtype) return array.data;
    std::byte* const to = converted_.emplace_back(array.size * SizeOf(dtype)).data();
    RETURN_IF_ERROR(Convert(array.data, array.dtype, array.size, to, dtype));
    return to;
  }

  // Moves the rows that `where_` selects to the front of `array`, and returns that part. An array
  // that holds one value for all rows is returned unchanged.
  DownloadQueue::Array KeepSelectedRows(const DownloadQueue::Array& array, int64_t rows) const {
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

#endif  // ROLLPACK_REPLAY_DOWNLOAD_DOWNLOADED_ROWS_H_
