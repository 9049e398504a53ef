#pragma once

#include <boost/intrusive/unordered_set.hpp>
#include <vector>

#include "verbs/lane.hpp"

namespace weft::verbs {

/// Finds a lane by the queue pair number in a completion. Adding one cannot fail.
class LaneTable {
 public:
  [[nodiscard]] Lane* find(std::uint32_t number) noexcept {
    if (number == last_number_) [[likely]]
      return last_;
    const auto found = lanes_.find(number);
    if (found == lanes_.end()) return nullptr;
    last_number_ = number;
    return last_ = &*found;
  }

  void add(Lane& lane) noexcept {
    lane.pair_number = lane.pair->qp_num;
    lanes_.insert(lane);
    if (lanes_.size() <= buckets_.size()) return;
    try {
      std::vector<Set::bucket_type> larger(2 * buckets_.size());
      lanes_.rehash({larger.data(), larger.size()});
      buckets_.swap(larger);
    } catch (const std::bad_alloc&) {
      return;  // chains get longer
    }
  }

  void remove(Lane& lane) noexcept {
    if (lane.is_linked()) lanes_.erase(lanes_.iterator_to(lane));
    last_number_ = kNone;
  }

  [[nodiscard]] bool empty() const noexcept { return lanes_.empty(); }

 private:
  struct NumberOf {
    using type = std::uint32_t;
    type operator()(const Lane& lane) const noexcept { return lane.pair_number; }
  };
  /// Ranks of one host take numbers in turn, so ours may go in steps of a power of two.
  struct Hash {
    std::size_t operator()(std::uint32_t number) const noexcept { return number * 0x9e3779b97f4a7c15U >> 40; }
  };
  using Set =
      boost::intrusive::unordered_set<Lane, boost::intrusive::key_of_value<NumberOf>,
                                      boost::intrusive::hash<Hash>, boost::intrusive::power_2_buckets<true>>;
  static constexpr std::uint32_t kNone = UINT32_MAX;

  std::uint32_t last_number_ = kNone;
  Lane* last_ = nullptr;
  std::vector<Set::bucket_type> buckets_ = std::vector<Set::bucket_type>(16);
  Set lanes_{Set::bucket_traits(buckets_.data(), buckets_.size())};
};

}  // namespace weft::verbs
