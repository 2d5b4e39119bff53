#include "learner/metrics/learning_watch.h"

#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace rollpack {
namespace {

// Each mean is that of 40 episodes, whose returns lie `spread` above and below it.
std::vector<std::string> WarningsAfter(const std::vector<double>& means, double spread) {
  LearningWatch watch([](const std::string& /*line*/) {});
  for (const double mean : means) {
    for (int i = 0; i < 20; ++i) watch.AddReturns(std::vector{mean - spread, mean + spread});
  }
  watch.Finish();
  return watch.warnings();
}

TEST(LearningWatch, WarnsOfALostReturnButNotOfNoiseOrADip) {
  EXPECT_THAT(WarningsAfter({20, 20, 337, 337, 41, 41}, 5),
              testing::ElementsAre(testing::HasSubstr("fell from 337 to 41")));
  EXPECT_THAT(WarningsAfter({20, 20, 337, 337, 41, 41}, 900), testing::IsEmpty());
  EXPECT_THAT(WarningsAfter({20, 20, 337, 41, 300, 300}, 5), testing::IsEmpty());
}

TEST(SampleStatistics, TheIntervalIsStudents) {
  EXPECT_NEAR(SampleStatistics::Of(std::vector{1.0, 3.0}).margin, 12.706, 1e-3);
  const SampleStatistics seven = SampleStatistics::Of(std::vector<double>{1, 2, 3, 4, 5, 6, 7});
  EXPECT_NEAR(seven.margin, 2.447 * 2.1602 / 2.6458, 2e-3);
  EXPECT_TRUE(std::isnan(SampleStatistics::Of(std::vector{1.0}).margin));
}

}  // namespace
}  // namespace rollpack
