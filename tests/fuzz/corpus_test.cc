// Replays the corpus that scripts/fuzz starts from. The sanitizers watch.

#include "rollpack/schema/files.h"
#include "tests/fuzz/targets.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

TEST(Corpus, EachInputIsAcceptedOrRefusedAsItsNameSays) {
  for (const auto& [name, target] : FuzzTargets()) {
    int64_t count = 0;
    for (const auto& entry :
         std::filesystem::directory_iterator(ROLLPACK_GOLDEN "/../fuzz/corpus/" + name)) {
      const bool is_good = entry.path().filename().string().starts_with("good");
      EXPECT_EQ(target(Must(ReadFile(entry.path()))), is_good) << entry.path();
      ++count;
    }
    EXPECT_GT(count, 2) << name;
  }
}

}  // namespace
}  // namespace rollpack
