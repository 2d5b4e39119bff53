// The write-ahead log: its file, and a buffer that is recovered from it.

#include <cstring>
#include <fstream>
#include <random>

#include "rollpack/schema/block_layout.h"
#include "rollpack/service/remote_buffer.h"
#include "service/durable/buffer_storage.h"
#include "service/durable/recover.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

namespace fs = std::filesystem;

class LogFileTest : public testing::Test {
 protected:
  // Writes three groups of one record each, and notes where each ends.
  LogFileTest() {
    const auto group = [](uint64_t number) {
      std::vector<LogRecord> records;
      records.push_back({LogRecord::Kind::kWrite, 7, number, {1, 2}, zmq::message_t("rows!", 5)});
      return records;
    };
    LogFile file = Must(LogFile::Create(path_, group(0)));
    for (uint64_t number = 1; ends_.push_back(fs::file_size(path_)), number < 3; ++number)
      Must(file.Append(group(number)));
    bytes_ = Must(ReadFile(path_));
  }

  absl::StatusOr<uint64_t> CountRecords(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    uint64_t records = 0;
    RETURN_IF_ERROR(LogFile::Read(path_, [&](LogRecord& record) {
                      EXPECT_EQ(record.number, records++);
                      EXPECT_EQ(record.block.to_string(), "rows!");
                      return absl::OkStatus();
                    }).status());
    return records;
  }

  TempFolder folder_;
  fs::path path_ = folder_ / "log";
  std::vector<size_t> ends_;
  std::string bytes_;
};

TEST_F(LogFileTest, ALogCutAnywhereGivesItsWholeGroups) {
  for (size_t size = ends_[0]; size <= bytes_.size(); ++size) {
    EXPECT_EQ(Must(CountRecords(bytes_.substr(0, size))),
              std::ranges::upper_bound(ends_, size) - ends_.begin());
  }
  EXPECT_EQ(Must(CountRecords(bytes_ + std::string(5000, 0))), 3);
}

TEST_F(LogFileTest, AChangedByteIsATornEndOnlyInTheLastGroup) {
  for (size_t at = 0; at < bytes_.size(); ++at) {
    std::string changed = bytes_;
    changed[at] ^= 0x10;
    const absl::StatusOr<uint64_t> records = CountRecords(changed);
    if (at >= ends_[1]) {
      EXPECT_EQ(Must(records), 2) << at;
    } else {
      EXPECT_FALSE(records.ok()) << at;
    }
  }
}

// A durable server, of which a crash leaves the files as they are at that moment.
class RecoveryTest : public testing::TestWithParam<const char*> {
 protected:
  static constexpr std::chrono::seconds kPatience{30};

  RecoveryTest() {
    fs::create_directory(live_);
    Must(storage_->Begin());
    server_->Start(storage_->buffer(), nullptr);
  }

  std::unique_ptr<BufferStorage> Restore(const fs::path& folder) const {
    return Must(BufferStorage::Restore(folder, config_, [](const std::string&) {}));
  }

  fs::path Crash() {
    fs::path copy = folder_ / absl::StrCat("crash-", ++crashes_);
    fs::copy(live_, copy);
    return copy;
  }

  void Snapshot() {
    server_->SetPaused(true);
    Must(storage_->Save());
    server_->SetPaused(false);
  }

  void AddRow(int64_t stream) {
    const Spec fields =
        Must(Spec::Create({{"terminated", {}, DType::kBool}, {"n", {}, DType::kInt64}}));
    const int64_t number = rows_++;
    const auto fill = [&](std::byte* to, auto /*positions*/) {
      std::memset(to, 0, kBlockAlignment);
      std::memcpy(to + kBlockAlignment, &number, sizeof(number));
    };
    Must(client_->Add({0, fields, 1, {&stream, 1}}, fill, kPatience));
    Must(client_->Flush(kPatience));
  }

  static void ExpectSameRows(ReplayBuffer& recovered, ReplayBuffer& live) {
    const std::vector<int64_t> ids = Must(live.Ids());
    ASSERT_EQ(Must(recovered.Ids()), ids);
    const auto counts = [](const ReplayStats& own) {
      return std::array{own.added, own.delivered, own.stalled, own.windows_ready, own.undrawable};
    };
    EXPECT_EQ(counts(recovered.stats()), counts(live.stats()));
    if (ids.empty()) return;
    EXPECT_EQ(ToVector(Must(recovered.Get(ids)).block().values<int64_t>("n")),
              ToVector(Must(live.Get(ids)).block().values<int64_t>("n")));
  }

  TempFolder folder_;
  const fs::path live_ = folder_ / "live";
  const ServeConfig config_ = Must(ParseServeConfig(
      absl::StrCat("serve.durable = true\n[buffer]\ncapacity = 16\n", GetParam()), "test", {}));
  const std::unique_ptr<BufferStorage> storage_ = Restore(live_);
  const std::unique_ptr<Server> server_ = Must(Server::Listen({.address = "tcp://127.0.0.1:0",
                                                               .has_policy = false,
                                                               .shares_buffer = true,
                                                               .journal = storage_->journal()}));
  const std::unique_ptr<RemoteBuffer> client_ = Must(RemoteBuffer::Connect({server_->address()}));
  int64_t rows_ = 0;
  int crashes_ = 0;
};
INSTANTIATE_TEST_SUITE_P(
    Buffers, RecoveryTest,
    testing::Values("sampler = 'fifo'", "sampler = 'fifo'\nwindow = 'rollout'\nlength = 4",
                    "sampler = 'prioritized'\nwindow = 'rollout'\nlength = 3",
                    "sampler = 'fifo'\nwindow = 'sequence'\nlength = 3\nstride = 1",
                    "eviction = 'reservoir'"),
    [](const auto& named) { return std::to_string(named.index); });

TEST_P(RecoveryTest, ACrashAfterAnyAnswerLeavesTheSameRowsAndWindows) {
  std::mt19937 random(1);
  for (int step = 0; step < 120; ++step) {
    const ReplayStats now = storage_->buffer().stats();
    if (now.windows_ready > 0 && (now.size == 16 || random() % 4 == 0)) {
      Must(client_->Ask({.size = 1}, 1));
      Must(client_->Take({.size = 1}, kPatience));
    }
    AddRow(static_cast<int64_t>(random() % 7));  // Seven streams stall a queue of rollouts.
    if (random() % 16 == 0) Snapshot();
    ExpectSameRows(Restore(Crash())->buffer(), storage_->buffer());
  }
  EXPECT_GT(storage_->buffer().stats().windows_sampled, 5);
}

TEST_P(RecoveryTest, ACrashAtEitherStepOfASnapshotLosesNothing) {
  for (int i = 0; i < 5; ++i) AddRow(0);
  const ServedFiles before(Crash());
  const ServedFiles between(Crash());
  Snapshot();
  const ServedFiles after(live_);
  for (const ServedFiles& files : {before, between}) fs::copy(after.snapshot, files.next_snapshot);
  fs::copy(after.log, between.log, fs::copy_options::overwrite_existing);
  for (const ServedFiles& files : {before, between})
    ExpectSameRows(Restore(files.log.parent_path())->buffer(), storage_->buffer());
}

TEST_P(RecoveryTest, ALogWithChangesRefusesAnotherSnapshot) {
  AddRow(0);
  const ServedFiles files(Crash());
  Must(storage_->buffer().Save(files.snapshot));
  EXPECT_THAT(MessageOf(Recover(files, 1).status()), testing::HasSubstr("continues another"));
}

}  // namespace
}  // namespace rollpack
