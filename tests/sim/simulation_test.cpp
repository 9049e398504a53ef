// WEFT_SIM_FIRST is the first seed, and WEFT_SIM_SEEDS says how many to run.
#include "simulation.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "simulated_network.hpp"

extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(
    void (*)());  // NOLINT(bugprone-reserved-identifier)

namespace weft::sim {
namespace {

std::string replay;

void print_replay() { std::ignore = write(STDERR_FILENO, replay.data(), replay.size()); }

void print_replay_on_crash() {
  if (__sanitizer_set_death_callback != nullptr) return __sanitizer_set_death_callback(print_replay);
  for (const int fatal : {SIGSEGV, SIGABRT}) {
    std::signal(fatal, [](int number) {
      print_replay();
      _exit(128 + number);
    });
  }
}

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

NetworkMaker simulated(Plant plant = Plant::none) {
  return [plant](World& world) { return std::make_unique<SimulatedNetwork>(world, plant); };
}

void run_seeds(const NetworkMaker& make_network, std::uint64_t usual_count) {
  constexpr int kMostViolations = 10;
  print_replay_on_crash();
  const std::uint64_t first = from_environment("WEFT_SIM_FIRST", 1);
  const std::uint64_t count = from_environment("WEFT_SIM_SEEDS", usual_count);
  Outcome total;
  int violations = 0;
  for (std::uint64_t seed = first; seed != first + count && violations != kMostViolations; ++seed) {
    replay = text("replay with WEFT_SIM_FIRST={} WEFT_SIM_SEEDS=1\n", seed);
    const Outcome outcome = simulate(seed, make_network);
    if (!outcome.violation.empty()) {
      ADD_FAILURE() << outcome.violation << "; " << replay;
      ++violations;
    }
    total.successes += outcome.successes;
    total.failures += outcome.failures;
  }
  replay.clear();
  std::printf("%lu seeds: %zu completions without error and %zu with\n", count, total.successes,
              total.failures);
}

TEST(Simulation, KeepsThePromiseOnASimulatedLink) { run_seeds(simulated(), 1000); }

TEST(Simulation, KeepsThePromiseOnTheVerbsDouble) { run_seeds(make_verbs_network, 200); }

TEST(Simulation, ReplaysASeed) {
  for (const NetworkMaker& make_network : {simulated(), NetworkMaker(make_verbs_network)}) {
    for (std::uint64_t seed = 1; seed <= 10; ++seed) {
      const std::uint64_t digest = simulate(seed, make_network).digest;
      EXPECT_NE(simulate(seed + 1, make_network).digest, digest);
      EXPECT_EQ(simulate(seed, make_network).digest, digest) << "seed " << seed;
    }
  }
}

/// Some seeds get away, because a repeated acknowledgement is harmless and so are most swaps of two frames.
void expect_caught(Plant plant, std::uint64_t least = 20) {
  constexpr std::uint64_t kSeeds = 40;
  std::uint64_t caught = 0;
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    caught += simulate(seed, simulated(plant), false).violation.empty() ? 0 : 1;
  }
  EXPECT_GE(caught, least);
}

TEST(Checker, CatchesDroppedFrames) { expect_caught(Plant::drop); }
TEST(Checker, CatchesDuplicatedFrames) { expect_caught(Plant::duplicate); }
TEST(Checker, CatchesReorderedFrames) { expect_caught(Plant::reorder, 5); }
TEST(Checker, CatchesCorruptedFrames) { expect_caught(Plant::corrupt); }
TEST(Checker, CatchesLeaks) { expect_caught(Plant::leak); }

}  // namespace
}  // namespace weft::sim
