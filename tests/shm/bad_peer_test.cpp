// What a peer writes is input: nonsense closes its channel, and no other.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fixture.hpp"
#include "support/surroundings.hpp"

namespace weft::shm::test {
namespace {

class BadPeer : public TwoStations {
 protected:
  void TearDown() override {
    ASSERT_EQ(bystander.far.error, 0);
    ASSERT_TRUE(bystander.near.send(make_frame(kLargest, 0)));
    a.poll();
    EXPECT_TRUE(bystander.far.got(1, kLargest));
  }

  Ends bystander = join(b, a);
};

Descriptor memory_file(std::size_t size, int seals) {
  Descriptor file(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  require(ftruncate(file.get(), static_cast<off_t>(size)) == 0 && fcntl(file.get(), F_ADD_SEALS, seals) == 0,
          "a memory file can be made");
  return file;
}

TEST_F(BadPeer, AnImpossibleEntryEndsTheChannelAfterTheGoodOnes) {
  const std::pair<std::uint32_t, std::uint64_t> entries[] = {
      {0, 0},
      {kWord - 1, 0},
      {kMaxRingFrame + 1, 0},
      {kInPool - 1, 0},
      {kInPool, 0},
      {kInPool | (kMaxPoolFrame + 1), 0},
      {kInPool | 64, 4},
      {kInPool | 64, kPoolBytes - 56},
      {kInPool | 64, ~std::uint64_t{7}},
      {kInShuttle, kFirstBody},
      {kInShuttle | 64, kFirstBody + 4},
      {kInShuttle | 64, 0},
      {kInShuttle | (kShuttleStride + 1), kFirstBody - kMaxHead},
      {kInShuttle | 64, kFirstBody + kShuttles * kShuttleStride},
      {kInShuttle | 64, 2 * kShuttleSetBytes + kFirstBody},
      {kOnLoan | sizeof(LoanTerms), 0},
      {kOnLoan | (kWord + sizeof(LoanTerms) + 1), 0},
      {kOnLoan | (kWord + sizeof(LoanTerms)), 0},
  };
  for (const auto& [label, offset] : entries) {
    Puppet puppet(a);
    const Contact& contact = puppet.connect(control);
    puppet.write(kInPool | 64, kPoolBytes - 64);
    puppet.write(label, offset);
    puppet.write(kWord);
    puppet.ring_bell();
    a.poll();
    EXPECT_EQ(contact.frames.size(), 1U) << label << ", " << offset;
    EXPECT_EQ(contact.error, FI_EIO) << label << ", " << offset;
    EXPECT_EQ(puppet.hear().value().kind, Message::Kind::goodbye);
  }
}

TEST_F(BadPeer, ALoanThatNoThreadWillFinishIsPassedOver) {
  const weft::test::ScopedSetting always("DIRECT_COPY", "always");
  Station station(control);
  Puppet puppet(station);
  const Contact& contact = puppet.connect(control);
  const Frame body = make_frame(kLeastLoan, 0);
  puppet.lend(body.data(), body.size());
  puppet.lend(nullptr, body.size());
  puppet.write(kWord);
  puppet.ring_bell();
  station.poll();
  EXPECT_EQ(contact.error, 0);
  ASSERT_EQ(contact.frames.size(), 1U);
  EXPECT_EQ(contact.frames[0].size(), kWord);
}

TEST_F(BadPeer, ConsumingWhatWasNeverSentEndsTheChannel) {
  for (const std::size_t size : {kSmall, kLargest}) {
    Puppet puppet(a);
    const Contact& contact = puppet.connect(control);
    puppet.station_segment.ring.ring().consumed = 10 * kRingBytes;
    EXPECT_LT(contact.fill(size), kRingBytes / kLine);
    a.poll();
    EXPECT_EQ(contact.error, FI_EIO);
  }
}

TEST_F(BadPeer, ScribblesOnTheDoorbellDeliverNothing) {
  Puppet puppet(a);
  puppet.connect(control);
  std::fill_n(puppet.station_segment.front.data(), sizeof(DoorbellWords), std::byte{0xff});
  a.poll();
  EXPECT_EQ(a.calls, "aa");
}

TEST_F(BadPeer, MemoryThatCouldRaiseSigbusIsRefused) {
  const Descriptor files[] = {
      memory_file(ring_offset(1), 0),
      memory_file(ring_offset(1), F_SEAL_GROW),
      memory_file(ring_offset(1) - 1, F_SEAL_SHRINK),
      memory_file(ring_offset(1), F_SEAL_SHRINK | F_SEAL_WRITE),
      datagram_socket(),
  };
  for (const Descriptor& file : files) {
    Puppet caller(a);
    caller.dial();
    caller.say(caller.hello(), &file);
    control.run();
    EXPECT_EQ(caller.hear().value().kind, Message::Kind::refusal);

    Puppet called(a);
    const Contact& contact = a.connect(called.address);
    called.pick_up();
    called.say(called.hello(), &file);
    settle(a, b);
    EXPECT_FALSE(contact.ready);
    EXPECT_NE(contact.error, 0);
  }
  EXPECT_EQ(a.calls, "accccc");
}

TEST_F(BadPeer, ASegmentCannotBeShrunkByThoseWhoMapIt) {
  Puppet puppet(a);
  a.connect(puppet.address);
  puppet.pick_up();
  const Descriptor segment = peek_message(puppet.socket).attachment;
  ASSERT_TRUE(segment);
  EXPECT_NE(ftruncate(segment.get(), 0), 0);
}

TEST_F(BadPeer, AMalformedMessageEndsThatProcessesChannels) {
  const auto with = [](const std::function<void(Message&)>& change) {
    return [change](const Puppet& puppet) {
      Message message = puppet.hello();
      change(message);
      puppet.say(message, puppet.segment.file().get());
    };
  };
  const std::function<void(const Puppet&)> misdeeds[] = {
      [](const Puppet& puppet) { EXPECT_EQ(send(puppet.socket.get(), "hi", 2, 0), 2); },
      [](const Puppet& puppet) { EXPECT_EQ(send(puppet.socket.get(), Frame(200).data(), 200, 0), 200); },
      [](const Puppet& puppet) { puppet.say(puppet.hello()); },
      [](const Puppet& puppet) { puppet.say({.kind = Message::Kind{77}}); },
      with([](Message& message) { message.kind = Message::Kind::goodbye; }),
      with([](Message& message) { ++message.address.checksum; }),
      with([](Message& message) { ++message.from; }),
      with([&](Message& message) { message.from = (message.address = b.address).id; }),
  };
  for (const auto& misdeed : misdeeds) {
    Puppet puppet(a);
    const Contact& contact = puppet.connect(control);
    misdeed(puppet);
    settle(a, b);
    EXPECT_EQ(contact.error, FI_EIO) << "case " << &misdeed - misdeeds;
    EXPECT_EQ(&contact, &a.contacts.back());
  }
}

TEST_F(BadPeer, OneProcessCannotSpeakForAnother) {
  Puppet puppet(a);
  puppet.connect(control);
  for (const Message::Kind kind : {Message::Kind::goodbye, Message::Kind::gone, Message::Kind::refusal}) {
    puppet.say({.kind = kind, .from = b.address.id, .to = a.address.id});
  }
  settle(a, b);
  EXPECT_EQ(a.calls, "aa");
}

}  // namespace
}  // namespace weft::shm::test
