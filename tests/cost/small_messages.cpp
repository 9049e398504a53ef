// Streams 8-byte messages over the verbs test double, as an MPI would, and has callgrind count one side.
// usage: weft-test-cost send|receive MESSAGES
#include <rdma/fi_tagged.h>
#include <valgrind/callgrind.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "fake_verbs.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

constexpr int kWindow = 32;
constexpr std::uint64_t kTag = 7;
constexpr std::uint64_t kMpiMask = std::uint64_t{1} << 32;

template <typename Work>
void counted_if(bool counted, Work work) {
  if (counted) CALLGRIND_TOGGLE_COLLECT;
  work();
  if (counted) CALLGRIND_TOGGLE_COLLECT;
}

void pass_window(Node& sender, Node& receiver, std::string_view counted_side) {
  const fi_addr_t to = sender.peer(receiver);
  const fi_addr_t from = receiver.peer(sender);
  std::array<std::uint64_t, kWindow> got{};
  std::array<fi_cq_tagged_entry, kWindow> entries{};
  counted_if(counted_side == "receive", [&] {
    for (std::uint64_t& word : got)
      must(fi_trecv(receiver.ep(), &word, sizeof word, nullptr, from, kTag, kMpiMask, &word));
  });
  counted_if(counted_side == "send", [&] {
    for (std::uint64_t word = 0; word < kWindow; ++word)
      must(fi_tinjectdata(sender.ep(), &word, sizeof word, 1, to, kTag));
    fi_cq_read(sender.cq(), entries.data(), entries.size());
  });
  counted_if(counted_side == "receive", [&] {
    for (ssize_t left = kWindow; left > 0;)
      left -= must(fi_cq_read(receiver.cq(), entries.data(), entries.size()));
  });
  if (got.back() != kWindow - 1) fail("the last message is wrong");
}

void stream(std::string_view counted_side, int messages) {
  const Options options{.caps = FI_TAGGED | FI_DIRECTED_RECV};
  Node sender(options);
  Node receiver(options);
  const Op first = receiver.trecv({}, kTag);
  sender.done(sender.tsend(sender.peer(receiver), {}, kTag, FI_DELIVERY_COMPLETE));
  receiver.done(first);
  pass_window(sender, receiver, "");

  const fake::Counters before = fake::counters();
  CALLGRIND_ZERO_STATS;
  for (int sent = 0; sent < messages; sent += kWindow) pass_window(sender, receiver, counted_side);
  CALLGRIND_DUMP_STATS;
  const fake::Counters after = fake::counters();
  std::printf("%zu %zu %zu\n", after.work_requests - before.work_requests, after.signalled - before.signalled,
              after.kernel_calls - before.kernel_calls);
}

}  // namespace
}  // namespace weft::test

int main(int count, char** words) {
  if (count != 3) return 2;
  weft::test::stream(words[1], std::atoi(words[2]));
}
