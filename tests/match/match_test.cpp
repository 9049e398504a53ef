// The matcher against a model of two plain lists.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <list>
#include <random>

#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"

namespace weft::match {
namespace {

/// Each call goes to the queues and to the lists, and both must find the same entry.
class Pair {
 public:
  Pair() = default;
  Pair(const Pair&) = delete;
  ~Pair() {
    for (Unexpected& message : messages_) unexpected_.erase(message);
  }

  void post(const Pattern& pattern, bool peek_only) {
    const auto oldest = std::find_if(messages_.begin(), messages_.end(),
                                     [&](const Unexpected& message) { return takes(pattern, message.key); });
    RC_ASSERT(unexpected_.find(pattern) == (oldest == messages_.end() ? nullptr : &*oldest));
    if (peek_only) return;
    if (oldest != messages_.end()) {
      unexpected_.erase(*oldest);
      messages_.erase(oldest);
      return;
    }
    Posted& receive = receives_.emplace_back();
    receive.pattern = pattern;
    receive.context = &receive;
    posted_.push(receive);
  }

  void arrive(Key key) {
    const auto oldest = std::find_if(receives_.begin(), receives_.end(),
                                     [&](const Posted& receive) { return takes(receive.pattern, key); });
    RC_ASSERT(posted_.find(key) == (oldest == receives_.end() ? nullptr : &*oldest));
    if (oldest != receives_.end()) return remove(oldest);
    Unexpected& message = messages_.emplace_back();
    message.key = key;
    unexpected_.push(message);
  }

  void cancel(std::size_t choice) {
    RC_ASSERT(posted_.find_by_context(this) == nullptr);
    if (receives_.empty()) return;
    const auto chosen = std::next(receives_.begin(), static_cast<std::ptrdiff_t>(choice % receives_.size()));
    RC_ASSERT(posted_.find_by_context(chosen->context) == &*chosen);
    remove(chosen);
  }

  void compare_contents() {
    std::vector<Posted*> expected;
    for (Posted& receive : receives_) expected.push_back(&receive);
    RC_ASSERT(posted_.entries() == expected);
    RC_ASSERT(unexpected_.empty() == messages_.empty());
  }

 private:
  /// As fi_tagged(3) words it, and not through Pattern::takes.
  static bool takes(const Pattern& pattern, Key key) {
    return (key.tag & ~pattern.ignore) == (pattern.tag & ~pattern.ignore) &&
           (pattern.source == kAnySource || pattern.source == key.source);
  }

  void remove(std::list<Posted>::iterator receive) {
    posted_.erase(*receive);
    receives_.erase(receive);
  }

  std::list<Posted> receives_;
  std::list<Unexpected> messages_;
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
};

/// Leans to posting, then to arriving, and so on, so that each queue grows deep and drains again.
void run_traffic(const std::vector<std::uint64_t>& masks) {
  std::mt19937_64 random(*rc::gen::arbitrary<std::uint64_t>());
  const std::uint64_t tags = *rc::gen::element<std::uint64_t>(2, 50, 5000);
  const std::uint64_t sources = *rc::gen::element<std::uint64_t>(1, 3, 40);
  const auto key = [&] { return Key{random() % tags | (random() % 2) << 34, 1 + random() % sources}; };

  Pair pair;
  for (int phase = 0; phase < 6; ++phase) {
    const std::uint64_t posting_share = 5 + random() % 90;
    for (std::uint64_t steps = random() % 400; steps != 0; --steps) {
      if (random() % 40 == 0) {
        pair.cancel(random());
      } else if (random() % 100 < posting_share) {
        const Key wanted = key();
        pair.post(
            {wanted.tag, masks[random() % masks.size()], random() % 4 == 0 ? kAnySource : wanted.source},
            random() % 8 == 0);
      } else {
        pair.arrive(key());
      }
    }
    pair.compare_contents();
  }
}

TEST(Matcher, AgreesWithTwoListsUnderTheMasksOfAnMpi) {
  constexpr std::uint64_t kOrdinary = 0x1'0000'0000;
  EXPECT_TRUE(rc::check([] { run_traffic({0, kOrdinary, kOrdinary, kOrdinary, kOrdinary, 0x1'7fff'ffff}); }));
}

TEST(Matcher, AgreesWithTwoListsUnderHundredsOfMasks) {
  std::vector<std::uint64_t> masks;
  for (std::uint64_t number = 0; number < 300; ++number) masks.push_back(number << 40 | number % 4);
  EXPECT_TRUE(rc::check([&] { run_traffic(masks); }));
}

}  // namespace
}  // namespace weft::match
