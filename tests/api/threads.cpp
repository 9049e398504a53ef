// Threading levels and automatic progress.
#include <atomic>
#include <barrier>

#include "api/suite.hpp"

namespace weft::test {
namespace {

/// Lets threads that share a queue wait for their own operations, whose contexts are these flags.
struct Finished : std::atomic<bool> {
  Finished() : std::atomic<bool>(false) {}

  void await(const std::vector<Node*>& nodes) const {
    drive_until([&] {
      for (const Node* node : nodes) {
        fi_cq_tagged_entry entry{};
        const ssize_t count = fi_cq_read(node->cq(), &entry, 1);
        if (count != -FI_EAGAIN && must(count) == 1) static_cast<Finished*>(entry.op_context)->store(true);
      }
      return load();
    });
  }
};

TEST(Threads, EveryLevelIsGrantedAndWorks) {
  for (const fi_threading level :
       {FI_THREAD_SAFE, FI_THREAD_FID, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT}) {
    Node node({.threading = level});
    EXPECT_EQ(node.info().domain_attr->threading, level);
    pass_message(node, node);
  }
}

TEST(Threads, PiecesOfConcurrentMessagesNeverCross) {
  Node sender({.threading = FI_THREAD_SAFE});
  Node receiver({.threading = FI_THREAD_SAFE});
  const fi_addr_t to = sender.peer(receiver);
  in_threads(4, [&](std::size_t thread) {
    for (std::size_t turn = 0; turn < scaled(24); ++turn) {
      const Buffer data = pattern(kProtocolSizes[(turn + thread) % 4], turn << 8 | thread);
      Buffer room(data.size());
      Finished sent;
      Finished received;
      POST(fi_tsend(sender.ep(), data.data(), data.size(), nullptr, to, thread, &sent));
      POST(fi_trecv(receiver.ep(), room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, thread, 0, &received));
      sent.await({&sender, &receiver});
      received.await({&sender, &receiver});
      EXPECT_BYTES(room, data);
    }
  });
}

TEST(Threads, AddressesComeAndGoUnderEndpointsThatShareTheVector) {
  const Options options{.threading = FI_THREAD_SAFE};
  const auto domain = std::make_shared<Domain>(options);
  const std::shared_ptr<fid_av> av = domain->open_av();
  Node bystander(options, domain, av);
  const Buffer name = bystander.name();
  std::atomic<int> talking = 2;
  in_threads(3, [&](std::size_t thread) {
    if (thread == 0) {
      // The vector grows all the while, so that its storage moves.
      drive_until([&] {
        std::array addresses{bystander.insert(name), bystander.insert(name), bystander.insert(name)};
        must(fi_av_remove(av.get(), addresses.data(), 2, 0));
        return talking == 0;
      });
      return;
    }
    Node first(options, domain, av);
    Node second(options, domain, av);
    for (std::size_t turn = 0; turn < scaled(100); ++turn) {
      const Buffer second_name = second.name();
      fi_addr_t to = first.insert(second_name);
      const Op receive = second.trecv({}, turn, 0, second.peer(first));
      first.done(first.tsend(to, {}, turn));
      EXPECT_EQ(second.done(receive).source, second.peer(first));
      must(fi_av_remove(av.get(), &to, 1, 0));
    }
    --talking;
  });
}

TEST(Threads, EachRegistersAndTransfersOnItsOwnEndpointsOfOneDomain) {
  for (const fi_threading level : {FI_THREAD_SAFE, FI_THREAD_COMPLETION}) {
    const Options options{.threading = level};
    const auto domain = std::make_shared<Domain>(options);
    in_threads(3, [&](std::size_t thread) {
      Node origin(options, domain);
      Node target(options, domain);
      for (std::size_t turn = 0; turn < scaled(12); ++turn) {
        const Buffer data = pattern(kProtocolSizes[turn % 4], turn << 8 | thread);
        Buffer memory(data.size());
        const Region region = target.expose(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, thread);
        learn_key(origin, target, region);
        origin.done(origin.write(origin.peer(target), data, region.start));
        EXPECT_BYTES(memory, data);
        pass_message(origin, target, data.size());
      }
    });
  }
}

TEST(Threads, NoAtomicUpdateIsLostAmongEndpointsOfDifferentDomains) {
  constexpr std::size_t kThreads = 3;
  constexpr std::size_t kWords = 512;
  const std::size_t turns = scaled(60);
  // The processor can add to the first kind by one instruction, and to the second not.
  struct Sums {
    std::array<std::uint64_t, kWords> narrow;
    std::array<long double, kWords> wide;
  };
  Sums sums{};
  Sums ones{};
  ones.narrow.fill(1);
  ones.wide.fill(1);
  std::barrier start(kThreads);
  in_threads(kThreads, [&](std::size_t) {
    start.arrive_and_wait();
    Node origin({.tx_flags = FI_DELIVERY_COMPLETE});
    Node target;
    const Region region = target.expose(bytes_of(sums));
    const fi_addr_t to = origin.peer(target);
    for (std::size_t turn = 0; turn < turns; ++turn) {
      POST(fi_atomic(origin.ep(), &ones.narrow, kWords, nullptr, to, offsetof(Sums, narrow), region.start.key,
                     FI_UINT64, FI_SUM, nullptr));
      POST(fi_atomic(origin.ep(), &ones.wide, kWords, nullptr, to, offsetof(Sums, wide), region.start.key,
                     FI_LONG_DOUBLE, FI_SUM, nullptr));
    }
    for (std::size_t count = 0; count < 2 * turns; ++count) ASSERT_EQ(origin.next().err, 0);
  });
  EXPECT_EQ(std::count(sums.narrow.begin(), sums.narrow.end(), kThreads * turns),
            static_cast<std::ptrdiff_t>(kWords));
  EXPECT_EQ(std::count(sums.wide.begin(), sums.wide.end(), kThreads * turns),
            static_cast<std::ptrdiff_t>(kWords));
}

void expect_service_without_calls(Node& target) {
  Node origin;
  const fi_addr_t to = origin.peer(target);
  target.paused = true;
  Buffer memory(kLarge);
  Buffer room(kLarge);
  const Buffer data = pattern(kLarge, 1);
  const Region region = target.expose(memory);
  const Op receive = target.trecv(room, 1);
  const Op send = target.tsend(target.peer(origin), data, 2);

  Buffer local(kLarge);
  EXPECT_EQ(origin.fetch_add(to, region.start, 1), 0U);
  origin.done(origin.write(to, data, region.start));
  origin.done(origin.read(to, local, region.start));
  EXPECT_BYTES(local, data);
  origin.done(origin.tsend(to, data, 1, FI_DELIVERY_COMPLETE));
  fill(local, 2);
  origin.done(origin.trecv(local, 2));
  EXPECT_BYTES(local, data);
  target.done(receive);
  target.done(send);
  EXPECT_BYTES(room, data);
}

TEST(ThreadsAutoProgress, ServesPeersWhileTheCallerIsAway) {
  Node target({.progress = FI_PROGRESS_AUTO});
  EXPECT_EQ(target.info().domain_attr->data_progress, FI_PROGRESS_AUTO);
  expect_service_without_calls(target);
}

TEST(ThreadsAutoProgress, SiteCanTurnItOnForCallersThatDoNotAsk) {
  std::optional<Node> target;
  {
    const ScopedSetting automatic("PROGRESS", "auto");
    target.emplace();
  }
  expect_service_without_calls(*target);
}

TEST(ThreadsAutoProgress, ClosingUnderLoadJoinsTheThread) {
  const ShortTimeout timeout(3s);
  const Options options{.progress = FI_PROGRESS_AUTO};
  const Buffer data = pattern(kMedium, 1);
  Node sender(options);
  {
    // Where a message of this size is registered, the first starts the memory monitor's thread, which stays.
    Node first(options);
    pass_message(sender, first, kMedium);
  }
  const std::size_t threads = running_threads();
  for (std::size_t round = 0; round < scaled(4); ++round) {
    std::vector<Buffer> rooms(40, Buffer(kMedium));
    Node victim(options);
    pass_message(sender, victim);
    for (Buffer& room : rooms) victim.trecv(room, 1);
    for (std::size_t count = 0; count < rooms.size(); ++count)
      sender.tsend(sender.peer(victim), data, 1, FI_DELIVERY_COMPLETE);
    victim.close();
    for (std::size_t count = 0; count < rooms.size(); ++count) sender.next();
  }
  EXPECT_TRUE(sender.quiet());
  drive_until([&] { return running_threads() <= threads; });
}

}  // namespace
}  // namespace weft::test
