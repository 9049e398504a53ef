// The matcher alone: one match and one replacement, by queue depth.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"

namespace weft::match {
namespace {

constexpr std::uint64_t kMpiMask = std::uint64_t{1} << 32;
constexpr std::uint64_t kSource = 7;

/// Gives the tags below the depth in a random order, again and again.
class Shuffle {
 public:
  explicit Shuffle(std::size_t depth) : tags_(std::max<std::size_t>(depth, 4096)) {
    std::mt19937_64 random(1);
    for (std::uint64_t& tag : tags_) tag = random() % depth;
  }
  std::uint64_t next() { return tags_[at_ = at_ + 1 == tags_.size() ? 0 : at_ + 1]; }

 private:
  std::vector<std::uint64_t> tags_;
  std::size_t at_ = 0;
};

std::vector<Posted> receives(const benchmark::State& state) {
  std::vector<Posted> all(static_cast<std::size_t>(state.range(0)));
  const auto masks = static_cast<std::uint64_t>(state.range(1));
  for (std::uint64_t tag = 0; tag < all.size(); ++tag)
    all[tag].pattern = {tag, kMpiMask | (tag % masks) << 40, kSource};
  return all;
}

void posted(benchmark::State& state) {
  std::vector<Posted> all = receives(state);
  PostedQueue queue;
  for (Posted& receive : all) queue.push(receive);
  Shuffle shuffle(all.size());
  while (state.KeepRunning()) {
    Posted& found = *queue.find({shuffle.next(), kSource});
    queue.erase(found);
    queue.push(found);
  }
}

/// What the others are measured against.
void posted_in_a_list(benchmark::State& state) {
  const std::vector<Posted> all = receives(state);
  std::list<Posted> queue(all.begin(), all.end());
  Shuffle shuffle(all.size());
  while (state.KeepRunning()) {
    const Key message{shuffle.next(), kSource};
    queue.splice(queue.end(), queue, std::find_if(queue.begin(), queue.end(), [&](const Posted& entry) {
                   return entry.pattern.takes(message);
                 }));
  }
}

void unexpected(benchmark::State& state) {
  std::vector<Unexpected> all(static_cast<std::size_t>(state.range(0)));
  UnexpectedQueue queue;
  for (std::uint64_t tag = 0; tag < all.size(); ++tag) {
    all[tag].key = {tag, kSource};
    queue.push(all[tag]);
  }
  Shuffle shuffle(all.size());
  while (state.KeepRunning()) {
    Unexpected& found = *queue.find({shuffle.next(), kMpiMask, kSource});
    queue.erase(found);
    queue.push(found);
  }
  for (Unexpected& message : all) queue.erase(message);
}

BENCHMARK(posted)->ArgNames({"depth", "masks"})->ArgsProduct({{1, 8, 1000, 100000}, {1}})->Args({1000, 300});
BENCHMARK(posted_in_a_list)
    ->ArgNames({"depth", "masks"})
    ->ArgsProduct({{1, 8, 1000, 100000}, {1}})
    ->Args({1000, 300});
BENCHMARK(unexpected)->ArgName("depth")->Arg(1)->Arg(8)->Arg(1000)->Arg(100000);

}  // namespace
}  // namespace weft::match
