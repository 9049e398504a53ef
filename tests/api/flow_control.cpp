// Floods: memory stays bounded, matching goes on, and nothing is lost.
#include <malloc.h>

#include "api/heap.hpp"
#include "api/suite.hpp"

namespace weft::test {
namespace {

/// Without what the allocator keeps for later.
std::size_t memory_in_use() {
  malloc_trim(0);
  return resident_bytes();
}

/// Messages whose tag is their number and whose bytes depend on it.
class Flood {
 public:
  Flood(Node& from, Node& to, std::size_t size)
      : from_(from), to_(to), size_(size), source_(pattern(size + 4096, size)) {}

  void send(std::uint64_t count) {
    const fi_addr_t address = from_.peer(to_);
    for (const std::uint64_t end = sent_ + count; sent_ < end; ++sent_) {
      POST(fi_tsend(from_.ep(), payload(sent_).data(), size_, nullptr, address, sent_, nullptr));
    }
  }
  void receive_last() {
    Buffer room(size_);
    --sent_;
    to_.done(to_.trecv(room, sent_, 0, to_.peer(from_)));
    EXPECT_BYTES(room, payload(sent_));
  }
  void receive_the_rest() {
    const fi_addr_t address = to_.peer(from_);
    std::vector<Buffer> rooms(64, Buffer(size_));
    for (std::uint64_t first = 0; first < sent_; first += rooms.size()) {
      const std::uint64_t count = std::min<std::uint64_t>(rooms.size(), sent_ - first);
      for (std::uint64_t index = 0; index < count; ++index) {
        POST(fi_trecv(to_.ep(), rooms[index].data(), size_, nullptr, address, 0, kAnyTag, &rooms[index]));
      }
      for (std::uint64_t index = 0; index < count; ++index) {
        ASSERT_EQ(to_.done(&rooms[index]).tag, first + index);
        ASSERT_BYTES(rooms[index], payload(first + index));
      }
    }
  }

  /// Sends complete silently, so that their entries take no memory.
  static constexpr Options kOptions{.rx_flags = FI_COMPLETION, .selective = true};

 private:
  [[nodiscard]] View payload(std::uint64_t number) const {
    return View(source_).subspan(number % 4093, size_);
  }

  Node& from_;
  Node& to_;
  std::size_t size_;
  Buffer source_;
  std::uint64_t sent_ = 0;
};

TEST(FlowControl, PastTheBudgetPayloadsWaitAtTheirSendersAndMatchingGoesOn) {
  const ScopedSetting budget("UNEXPECTED_BUDGET", "64K");
  const HeapMeter meter;
  Node receiver;
  Node quiet_peer;
  std::array<Node, 3> senders{Node(Flood::kOptions), Node(Flood::kOptions), Node(Flood::kOptions)};
  for (Node& sender : senders) pass_message(sender, receiver, 4 * KiB);
  const std::size_t before = meter.bytes();
  std::vector<Flood> floods;
  for (Node& sender : senders) {
    floods.emplace_back(sender, receiver, 4 * KiB).send(400);
    await_arrivals(sender, receiver);
  }
  EXPECT_LT(meter.bytes(), before + 3 * 400 * 4 * KiB / 2);
  pass_message(quiet_peer, receiver, kMedium);
  for (Flood& flood : floods) flood.receive_last();
  for (Flood& flood : floods) flood.receive_the_rest();
}

TEST(FlowControl, FloodsInBothDirectionsLetOtherTrafficPass) {
  const ScopedSetting budget("UNEXPECTED_BUDGET", "256K");
  Node left(Flood::kOptions);
  Node right(Flood::kOptions);
  std::uint64_t word = 0;
  const Region region = right.expose(bytes_of(word));
  std::array floods{Flood(left, right, kMedium), Flood(right, left, kMedium)};
  for (Flood& flood : floods) flood.send(150);
  EXPECT_EQ(left.fetch_add(left.peer(right), region.start, 1), 0U);
  pass_message(left, right, kLarge);
  pass_message(right, left, kEager);
  for (Flood& flood : floods) flood.receive_the_rest();
}

TEST(FlowControl, InjectsIntoAFullLinkAreRefusedOrDeliveredUnaided) {
  Node sender;
  Node receiver;
  pass_message(sender, receiver);
  const fi_addr_t to = sender.peer(receiver);
  const Buffer data = pattern(sender.info().tx_attr->inject_size, 1);
  std::uint64_t accepted = 0;
  while (accepted < 5000 && fi_tinject(sender.ep(), data.data(), data.size(), to, accepted) == 0) ++accepted;
  EXPECT_GT(accepted, 0U);
  sender.paused = true;
  Buffer room(data.size());
  for (std::uint64_t tag = 0; tag < accepted; ++tag)
    ASSERT_EQ(receiver.done(receiver.trecv(room, 0, kAnyTag)).tag, tag);
}

TEST(HugeFlood, TwoGibibytesOfferedTakeUnderAHundredMebibytes) {
  // Both ends are in this process, and both count.
  const HeapMeter meter;
  const std::size_t before = memory_in_use();
  Node sender(Flood::kOptions);
  Node receiver;
  Flood flood(sender, receiver, 32 * KiB);
  flood.send(2 * GiB / (32 * KiB));
  await_arrivals(sender, receiver);
  EXPECT_LT(resident_bytes(), before + meter.below() + 100 * MiB);
  flood.receive_the_rest();
}

TEST(HugeFlood, ManySendsPastTheBudgetAreAcceptedAndABarrierPasses) {
  const ScopedSetting budget("UNEXPECTED_BUDGET", "64K");
  Node sender(Flood::kOptions);
  Node receiver;
  Flood flood(sender, receiver, kEager);
  flood.send(200'000);
  pass_message(sender, receiver);
  pass_message(receiver, sender);
  flood.receive_last();
  flood.receive_the_rest();
}

TEST(HugeFlood, SmallMessagesCostLittleStopAtALimitAndGiveTheirMemoryBack) {
  Node sender;
  Node receiver;
  pass_message(sender, receiver);
  const fi_addr_t to = sender.peer(receiver);
  const HeapMeter meter;
  const std::size_t before = memory_in_use();
  std::uint64_t sent = 0;
  const auto inject = [&] { return fi_tinject(sender.ep(), &sent, sizeof sent, to, 1); };
  for (; sent < 1'000'000; ++sent) POST(inject());
  EXPECT_LT(memory_in_use(), before + sent * 256);
  for (; sent < 2'000'000; ++sent) {
    if (inject() == 0) continue;
    drive_for(1ms);
    if (inject() == 0) continue;
    drive_for(200ms);
    if (inject() != 0) break;
  }
  EXPECT_LT(sent, 2'000'000U) << "the sender was never held back";

  for (std::uint64_t expected = 0; expected < sent; ++expected) {
    std::uint64_t got = 0;
    must(fi_trecv(receiver.ep(), &got, sizeof got, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
    if (receiver.next().err != 0 || got != expected)
      fail("message " + std::to_string(expected) + " is wrong");
  }
  pass_message(sender, receiver);
  EXPECT_LT(memory_in_use(), before + meter.below() + 32 * MiB);
}

}  // namespace
}  // namespace weft::test
