// The choice between frames and loans, on made-up times.
#include "loan_judge.hpp"

#include <gtest/gtest.h>

namespace weft::shm::test {
namespace {

using namespace std::chrono_literals;

/// Passes messages of a megabyte, each in the way that a judge asks for.
class Judging : public testing::Test {
 protected:
  static constexpr Clock::duration kInFrames = 64us;
  static constexpr int kMessages = 20'000;

  /// Returns the time taken, over that of frames alone. `loan` is given how many came straight before it.
  double run(const std::function<Clock::duration(int)>& loan, std::size_t channels = 1) {
    std::vector<LoanJudge> judges(channels, LoanJudge(rules));
    const Clock::time_point start = now;
    for (int message = 0, in_a_row = 0; message < kMessages; ++message) {
      LoanJudge& judge = judges[message % channels];
      if (judge.welcomes(now)) {
        const Clock::time_point begun = std::exchange(now, now + loan(in_a_row++));
        judge.note_loan(kSize, begun, now, true);
        continue;
      }
      in_a_row = 0;
      for (std::size_t frame = 0; frame < kFrames; ++frame) {
        const Clock::time_point begun = std::exchange(now, now + kInFrames / kFrames);
        if (judge.wants_sample(kSize / kFrames)) judge.note_frame(kSize / kFrames, begun, now);
      }
    }
    return std::chrono::duration<double>(now - start) / (kMessages * kInFrames);
  }

 private:
  static constexpr std::size_t kSize = std::size_t{1} << 20;
  static constexpr std::size_t kFrames = 16;

  LoanRules rules{.use = LoanRules::Use::where_faster};
  Clock::time_point now{1h};
};

TEST_F(Judging, FasterLoansAreKeptAlthoughTheFirstFewAreSlow) {
  EXPECT_LT(run([](int earlier) { return earlier < 3 ? 2 * kInFrames : kInFrames * 3 / 4; }), 0.8);
}

TEST_F(Judging, LoansThatGainOnlyAsTheCachesSettleAreKept) {
  const auto settling = [](int earlier) {
    return kInFrames * (earlier < 4 ? 20 : earlier < 30 ? 11 : 7) / 10;
  };
  EXPECT_LT(run(settling), 0.75);
}

TEST_F(Judging, OneInterruptedLoanDoesNotEndThem) {
  EXPECT_LT(run([](int earlier) { return earlier == 200 ? 10 * kInFrames : kInFrames * 3 / 4; }), 0.8);
}

TEST_F(Judging, TryingSlowerLoansCostsLittleHoweverSlowAndOnHoweverManyChannels) {
  for (const std::size_t channels : {1, 8}) {
    for (const int percent : {101, 110, 150, 300, 900}) {
      EXPECT_LT(run([&](int) { return kInFrames * percent / 100; }, channels), 1.02)
          << percent << "% on " << channels;
    }
  }
}

}  // namespace
}  // namespace weft::shm::test
