// Has callgrind count idle polls beside deep queues, matches in them, or the insertion of addresses.
// usage: weft-test-scaling poll|match|insert SIZE
#include <valgrind/callgrind.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "support/addresses.hpp"
#include "support/deep_queues.hpp"

namespace weft::test {
namespace {

template <typename Work>
void count(std::size_t operations, Work work) {
  CALLGRIND_TOGGLE_COLLECT;
  work();
  CALLGRIND_TOGGLE_COLLECT;
  CALLGRIND_DUMP_STATS;
  std::printf("%zu\n", operations);
}

void poll_beside_queues(std::size_t depth) {
  constexpr std::size_t kPolls = 20'000;
  Node sender;
  Node receiver;
  const fi_addr_t to = sender.peer(receiver);
  const fi_addr_t from = receiver.peer(sender);
  for (std::uint64_t tag = 0; tag < 2 * depth; tag += 2) {
    POST(fi_trecv(receiver.ep(), nullptr, 0, nullptr, from, tag, 0, nullptr));
    POST(fi_tinject(sender.ep(), nullptr, 0, to, tag + 1));
  }
  receiver.await_unexpected(2 * depth - 1);
  count(kPolls, [&] {
    for (std::size_t poll = 0; poll < kPolls; ++poll) fi_cq_read(receiver.cq(), nullptr, 0);
  });
}

void match(std::size_t depth) {
  Node sender;
  Node receiver;
  const DeepQueue::Ends ends{sender, receiver, sender.peer(receiver), receiver.peer(sender)};
  count(2 * kShapes.size() * depth, [&] {
    for (const Shape shape : kShapes) {
      for (const bool unexpected : {false, true})
        DeepQueue(ends, depth, shape, unexpected).match_newest_first();
    }
  });
}

void insert(std::size_t number) {
  const Node node;
  const std::vector<Address> addresses = addresses_like(node, number);
  count(number, [&] {
    if (fi_av_insert(node.av(), addresses.data(), number, nullptr, 0, nullptr) != static_cast<int>(number))
      fail("an address was refused");
  });
}

}  // namespace
}  // namespace weft::test

int main(int count, char** words) {
  if (count != 3) return 2;
  const auto size = static_cast<std::size_t>(std::atoi(words[2]));
  const std::string_view work = words[1];
  using namespace weft::test;
  (work == "poll" ? poll_beside_queues : work == "match" ? match : insert)(size);
}
