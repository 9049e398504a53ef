// What the suite's files share.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <thread>

#include "api/parts.hpp"
#include "support/node.hpp"
#include "support/surroundings.hpp"

namespace weft::test {

using namespace std::chrono_literals;

/// Eager on every link, and too large to inject.
inline constexpr std::size_t kEager = 1000;
/// Takes several frames on most links.
inline constexpr std::size_t kMedium = 20 * KiB + 3;
/// Goes by rendezvous on every link.
inline constexpr std::size_t kLarge = 300 * KiB + 5;
inline constexpr std::array<std::size_t, 4> kProtocolSizes{8, kEager, kMedium, kLarge};

inline constexpr std::uint64_t kAnyTag = ~std::uint64_t{0};
inline constexpr std::uint64_t kCqData = 0xfedc'ba98'7654'3210;
/// Fills memory that must not be written.
inline constexpr std::uint8_t kGuard = 0xa5;

inline constexpr std::uint64_t kPeerKey = 1;
/// Exposes kLarge bytes under kPeerKey, and progresses until it is killed.
extern const Part kServer;

/// Shortens the peer timeout, for a case that waits for it. A set-up must still fit in it, so it is no less
/// than a fifteenth of patience().
class ShortTimeout {
 public:
  explicit ShortTimeout(std::chrono::seconds least = 2s)
      : length(std::max(least, std::chrono::duration_cast<std::chrono::seconds>(patience() / 15))),
        setting_("PEER_TIMEOUT", std::to_string(length.count())) {}

  const std::chrono::seconds length;

 private:
  ScopedSetting setting_;
};

/// Two endpoints that know each other's address and have not talked yet.
class Pair : public testing::Test {
 protected:
  explicit Pair(const Options& options = {}) : a(options), b(options), to_b(a.peer(b)), to_a(b.peer(a)) {}

  Node a;
  Node b;
  fi_addr_t to_b;
  fi_addr_t to_a;
};

/// Returns once all that `from` has sent to `to` has been matched or queued there. Uses a tag with bit 63.
void await_arrivals(Node& from, Node& to);
/// Makes the region's key known to `from`, after which RMA is native where the link allows.
void learn_key(Node& from, Node& to, const Region& region);
/// Cancels an operation that must then complete as cancelled.
Completion expect_cancelled(Node& node, Op operation);
Completion expect_failure(Node& node, Op operation, int error, Where where = Where());

/// Cuts `room` into pieces of unequal size, of which the second is empty if there are more than two.
std::vector<iovec> cut(Room room, std::size_t pieces);

template <typename T>
Room bytes_of(T& object) {
  return {reinterpret_cast<std::uint8_t*>(&object), sizeof object};
}

/// "shm", or the only link of a provider that was built from the link kit.
std::string local_link_name();

/// Three endpoints such that, when a network link is under test, `hub` reaches `near` by shared memory and
/// `far` by that link.
struct MixedLinks {
  explicit MixedLinks(const Options& options = {});
  std::unique_ptr<Node> hub;
  std::unique_ptr<Node> near;
  std::unique_ptr<Node> far;
};

/// Runs `body` on a thread, where an exception is a test failure.
std::jthread in_background(std::function<void()> body);
void in_threads(std::size_t count, const std::function<void(std::size_t)>& body);

/// `usual` times WEFT_TEST_SCALE, for soaks.
std::size_t scaled(std::size_t usual);
/// Runs `body` with scaled(usual) seeds, from WEFT_TEST_SEED or 1. A failure names its seed.
void for_seeds(std::size_t usual, const std::function<void(std::uint64_t)>& body);

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t bits() { return engine_(); }
  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t cases) { return below(cases) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace weft::test
