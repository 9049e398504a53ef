// What an endpoint and each of its peers cost.
#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

using weft::test::heap_bytes;

class VerbsResources : public VerbsLink {
 protected:
  /// Puppets that answer calls properly, or make them. Puppet `id` has `pairs[id - 1]`.
  struct Crowd : Puppets {
    Crowd(Control& control, const Station& hub, std::size_t size) : Puppets(control) {
      while (pairs.size() < size) pairs.push_back(new_pair());
      on_letter = [this, &hub](const Letter& heard) {
        if (heard.is_notice() || heard.kind == Letter::Kind::confirm) return;
        ibv_qp* const pair = pairs[heard.to - 1].get();
        if (pair->state == IBV_QPS_INIT) connect(pair, heard);
        const bool called = heard.kind == Letter::Kind::request;
        say(called ? Letter::Kind::accept : Letter::Kind::confirm, heard.to, hub, heard.my_serial);
      };
    }
    void say(Letter::Kind kind, EndpointId id, const Station& hub, std::uint64_t hubs_serial = 0) {
      Letter said = letter(kind, id, hub);
      said.my_serial = serial;
      said.your_serial = hubs_serial;
      said.pair.number = pairs[id - 1]->qp_num;
      send(hub, said);
    }
    std::vector<PairHandle> pairs;
    std::uint64_t serial = 1;
  };
};

TEST_F(VerbsResources, TenThousandPeersCostLinearWorkLittleMemoryAndNoPolling) {
  constexpr std::size_t kPeers = 10'000;
  /// What the framework leaves of 1 KiB.
  constexpr std::size_t kMostBytes = 600;
  Station& hub = add();
  const std::size_t before_crowd = heap_bytes();
  Crowd crowd(control, hub, kPeers);
  const std::size_t doubles_share = heap_bytes() - before_crowd;
  const fake::Counters start = fake::counters();

  for (EndpointId id = 1; id <= kPeers; ++id) hub.connect(crowd.address(id));
  pass(2s);
  EXPECT_TRUE(
      std::all_of(hub.contacts.begin(), hub.contacts.end(), [](const Contact& each) { return each.ready; }));
  const fake::Counters connected = fake::counters();
  EXPECT_EQ(connected.datagrams - start.datagrams, 3 * kPeers);
  EXPECT_LE(connected.kernel_calls - start.kernel_calls, 12 * kPeers);
  EXPECT_EQ(connected.registrations, start.registrations);

  hub.link->poll();
  EXPECT_EQ(fake::counters().polls - connected.polls, 1U);

  // Keepalives come a few at a time, and each peer gets one in a quarter of the timeout.
  pass(kTimeout / 32);
  EXPECT_LE(fake::counters().work_requests - connected.work_requests, kPeers / 8);
  pass(kTimeout / 4 - kTimeout / 32);
  EXPECT_EQ(fake::counters().work_requests - connected.work_requests, kPeers);
  EXPECT_TRUE(std::none_of(hub.contacts.begin(), hub.contacts.end(), std::mem_fn(&Contact::closed)));

  // Of what the link gives back, the double's queue pairs are not ours.
  std::size_t with_peers = heap_bytes();
  hub.link.reset();
  with_peers -= heap_bytes();
  const std::size_t bytes_per_peer = (with_peers - doubles_share) / kPeers;
  std::printf("%zu bytes for each idle peer\n", bytes_per_peer);
  EXPECT_LE(bytes_per_peer, kMostBytes);
  EXPECT_GE(bytes_per_peer, sizeof(Address));
}

TEST_F(VerbsResources, TenThousandClientsThatLeaveOrDieLeaveNothingBehind) {
  constexpr std::size_t kClients = 100;
  Station& server = add(1s);
  const std::size_t descriptors = weft::test::open_descriptors();
  const fake::Counters start = fake::counters();
  std::size_t warm_heap = 0;
  for (int wave = 0; wave < 100; ++wave) {
    if (wave == 2) warm_heap = heap_bytes();
    {
      Crowd crowd(control, server, kClients);
      // Ids repeat, but a client's serials only rise.
      crowd.serial = static_cast<std::uint64_t>(wave) + 1;
      for (EndpointId id = 1; id <= kClients; ++id) {
        crowd.say(Letter::Kind::request, id, server);
        if (id % 25 == 0) settle();  // puppets do not try again if the server's mailbox is full
      }
      ASSERT_EQ(server.contacts.size(), kClients);
      for (EndpointId id = 1; id <= kClients; id += 2) crowd.say(Letter::Kind::closed, id, server);
      settle();
    }
    control.advance(500ms);
    settle();
    ASSERT_TRUE(std::all_of(server.contacts.begin(), server.contacts.end(), std::mem_fn(&Contact::closed)));
    server.contacts.clear();
  }
  EXPECT_EQ(fake::counters().live_objects, start.live_objects);
  EXPECT_EQ(weft::test::open_descriptors(), descriptors);
  EXPECT_LE(heap_bytes(), warm_heap + 64 * KiB);
}

TEST_F(VerbsResources, PoolsLeaveMostOfTheLockedMemoryLimitToTheApplication) {
  for (const std::size_t bytes : {8 * MiB, 2 * MiB, 512 * KiB}) {
    const LockedMemoryLimit limit(bytes);
    use_device([](fake::DeviceSpec&) {});
    add();
    EXPECT_LE(fake::counters().locked_bytes, bytes / 4);
    EXPECT_GE(fake::counters().locked_bytes, bytes / 16);
  }
}

TEST_F(VerbsResources, PoolsShrinkToWhatOthersHaveLeft) {
  Station& first = add();
  fake::limit_locked_bytes(fake::counters().locked_bytes + 100 * KiB);
  Station& second = add();
  send_all(join(second, first), 100, kLeastMaxBody);
  EXPECT_EQ(first.latest().received, 100U);
}

TEST_F(VerbsResources, LimitThatIsTooLowIsNamedWithAnAmountThatIsEnough) {
  const LockedMemoryLimit limit(16 * KiB);
  fake::limit_locked_bytes(16 * KiB);
  const std::string cause = refusal([&] { add(); }, FI_ENOMEM);
  EXPECT_MENTIONS(cause, "(RLIMIT_MEMLOCK, ulimit -l) is 16 KiB, and each endpoint needs at least ");
  const std::size_t needed = std::stoul(cause.substr(cause.find("at least ") + 9)) * KiB;
  EXPECT_LE(needed, 64 * KiB);
  fake::limit_locked_bytes(needed);
  Station& a = add();
  fake::limit_locked_bytes(2 * needed);
  EXPECT_TRUE(join(a, add()).ready);
}

TEST_F(VerbsResources, EndpointsShareOneRegistrarWhichOutlivesThem) {
  const std::shared_ptr<Registrar> registrar = add().link->registrar();
  EXPECT_EQ(add().link->registrar(), registrar);
  stations.clear();
  EXPECT_EQ(fake::counters().live_contexts, 1U);
  Buffer bytes(8);
  EXPECT_NE(registrar->enroll({address_of(bytes.data()), bytes.size()}, {}, Purpose::message), nullptr);
}

TEST_F(VerbsResources, ForkProtectionIsSwitchedOnOnlyWhereTheKernelNeedsIt) {
  for (const bool needed : {false, true}) {
    use_device([&](fake::DeviceSpec& device) { device.needs_fork_init = needed; });
    add();
    EXPECT_EQ(fake::counters().fork_inits, needed ? 1U : 0U);
  }
}

}  // namespace
}  // namespace weft::verbs::test
