// Long messages in both directions at once, as in a halo exchange.
#include <deque>

#include "suite.hpp"

namespace weft::test {
namespace {

TEST(Exchange, LongMessagesThatCrossArriveWholeInOldAndNewPages) {
  for_seeds(2, [](std::uint64_t seed) {
    Dice dice(seed);
    std::array<Node, 2> nodes;
    struct Passage {
      Passage(std::size_t side, std::size_t size, std::uint64_t fill)
          : from(side), sent(pattern(size, fill)), pages(size + 64) {}
      std::size_t from;
      Buffer sent;
      Pages pages;
      Room room;
      Op send{};
      Op receive{};
    };
    for (int step = 0; step < 12; ++step) {
      std::deque<Passage> passages;
      for (std::size_t left = 2 + dice.below(6); left != 0; --left) {
        const std::size_t size = 1 + dice.below(dice.pick({3 * KiB, 40 * KiB, 400 * KiB}));
        Passage& passage = passages.emplace_back(left % 2, size, dice.bits());
        passage.room = passage.pages.room().subspan(dice.below(64), size);
        if (dice.one_in(2)) fill(passage.room, 0);
        Node& from = nodes[passage.from];
        Node& to = nodes[1 - passage.from];
        passage.receive = to.trecv(passage.room, left);
        passage.send = from.tsend(from.peer(to), passage.sent, left);
      }
      for (const Passage& passage : passages) {
        nodes[passage.from].done(passage.send);
        nodes[1 - passage.from].done(passage.receive);
        ASSERT_BYTES(passage.room, passage.sent);
      }
    }
  });
}

}  // namespace
}  // namespace weft::test
