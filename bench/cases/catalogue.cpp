#include "cases/catalogue.hpp"

#include <algorithm>
#include <stdexcept>

namespace weft::bench {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

std::vector<Case> make_catalogue() {
  using Numbers = std::vector<std::size_t>;
  std::vector<Case> cases;
  const auto by_size = [&](const std::string& family, Kind kind, const Numbers& sizes) {
    for (const auto bytes : sizes) cases.push_back({family + "/" + std::to_string(bytes), kind, bytes});
  };
  const auto by_count = [&](const std::string& family, Kind kind, const Numbers& counts) {
    for (const auto count : counts) cases.push_back({family + "/" + std::to_string(count), kind, 8, count});
  };

  Numbers sizes = {0, 8};
  for (std::size_t bytes = 32; bytes <= kMiB; bytes *= 2) sizes.push_back(bytes);
  sizes.insert(sizes.end(), {4 * kMiB, 16 * kMiB});
  by_size("latency", Kind::kLatency, sizes);
  by_size("stream", Kind::kStream, sizes);

  const Numbers depths = {10, 100, 1000, 10'000, 100'000};
  by_count("posted", Kind::kPosted, depths);
  by_count("wildcard", Kind::kWildcard, depths);
  by_count("unexpected", Kind::kUnexpected, depths);
  by_count("posted_random", Kind::kPostedRandom, {1000, 100'000});
  by_count("unexpected_random", Kind::kUnexpectedRandom, {1000, 100'000});
  by_count("masks", Kind::kMasks, {4, 256});

  by_size("odd", Kind::kLatency, {1, 57, 129, 545, 1000, 4097, 16'385, 65'537, 262'145, 1'000'003});
  by_size("unaligned", Kind::kUnaligned, {256, 4 * kKiB, 64 * kKiB, kMiB});
  by_size("rewritten", Kind::kRewritten, {4 * kKiB, 64 * kKiB, kMiB, 16 * kMiB});
  by_size("new_buffer", Kind::kNewBuffer, {64 * kKiB, kMiB});
  by_size("vector", Kind::kVector, {256, 4 * kKiB, 64 * kKiB, kMiB});
  by_size("both_ways", Kind::kBothWays, {8, 4 * kKiB, 64 * kKiB, kMiB});
  by_size("many_tags", Kind::kManyTags, {8});
  by_size("shared_core", Kind::kSharedCore, {8, kMiB});

  by_size("read", Kind::kRead, {8, kMiB, 16 * kMiB});
  by_size("write", Kind::kWrite, {8, kMiB, 16 * kMiB});
  by_size("fetch_add", Kind::kFetchAdd, {8});
  by_count("keys", Kind::kKeys, {1000, 10'000, 100'000});

  by_size("multi_receive", Kind::kMultiReceive, {8});
  by_size("thread_safe", Kind::kThreadSafe, {8});
  by_size("wake_up", Kind::kWakeUp, {8});
  by_count("senders", Kind::kSenders, {16});
  by_count("idle_peers", Kind::kIdlePeers, {200});
  by_size("startup", Kind::kStartup, {8});
  return cases;
}

}  // namespace

const std::vector<Case>& catalogue() {
  static const std::vector<Case> cases = make_catalogue();
  return cases;
}

const Case& find_case(const std::string& name) {
  const auto& cases = catalogue();
  const auto found = std::find_if(cases.begin(), cases.end(), [&](const Case& c) { return c.name == name; });
  if (found == cases.end()) throw std::runtime_error("no case is named " + name);
  return *found;
}

}  // namespace weft::bench
