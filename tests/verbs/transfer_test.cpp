// Registrations and one-sided operations.
#include <sys/mman.h>

#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

using TransferKind = Transfer::Kind;

class VerbsTransfer : public VerbsLink {
 protected:
  static constexpr Access kEverything{true, true, true};

  /// Starts it, and returns its outcome.
  int run(Transfer transfer) {
    EXPECT_TRUE(to_b.start(transfer));
    pass(2ms);
    const auto outcome = a.outcomes.extract(&transfer);
    return outcome ? outcome.mapped() : -1;
  }
  int write(Buffer bytes, RemoteSpot spot) {
    return run(transfer_of(TransferKind::write, Purpose::application, bytes, nullptr, spot));
  }

  Station& a = add();
  Station& b = add();
  Contact& to_b = join(a, b);
};

TEST_F(VerbsTransfer, EverySizeMovesBothWaysWhileTheTargetComputes) {
  b.computing = true;
  const std::size_t bounced = a.link->traits().max_unregistered;
  for (const std::size_t size :
       {std::size_t{1}, std::size_t{220}, std::size_t{221}, bounced, bounced + 1, MiB}) {
    SCOPED_TRACE(size);
    Buffer remote(size);
    Buffer local = pattern(size, size);
    const auto target = b.enroll(remote, kEverything, Purpose::application);
    const auto source = size > bounced ? a.enroll(local, {.local_write = true}, Purpose::message) : nullptr;
    EXPECT_EQ(
        run(transfer_of(TransferKind::write, Purpose::application, local, source.get(), target->remote)), 0);
    EXPECT_EQ(run({.kind = TransferKind::flush, .purpose = Purpose::application}), 0);
    EXPECT_BYTES(remote, local);
    weft::test::fill(remote, 1);
    EXPECT_EQ(run(transfer_of(TransferKind::read, Purpose::application, local, source.get(), target->remote)),
              0);
    EXPECT_BYTES(local, pattern(size, 1));
  }
  EXPECT_EQ(fake::counters().live_reliable_pairs, 4U);
}

TEST_F(VerbsTransfer, RendezvousReadUsesThePairForMessagesAndABadKeyClosesIt) {
  Buffer remote = pattern(100 * KiB, 1);
  Buffer local(remote.size());
  auto source = b.enroll(remote, {.remote_read = true}, Purpose::message);
  const auto sink = a.enroll(local, {.local_write = true}, Purpose::message);
  const Transfer read = transfer_of(TransferKind::read, Purpose::message, local, sink.get(), source->remote);
  EXPECT_EQ(run(read), 0);
  EXPECT_BYTES(local, remote);
  EXPECT_EQ(fake::counters().live_reliable_pairs, 2U);
  source.reset();
  EXPECT_EQ(run(read), FI_EIO);
  EXPECT_MENTIONS(to_b.cause, "remote access error");
}

TEST_F(VerbsTransfer, WrongKeyFailsAloneAndThoseBehindItRunOnce) {
  Buffer remote(10);
  const auto target = b.enroll(remote, kEverything, Purpose::application);
  std::vector<Buffer> sources;
  std::deque<Transfer> writes;
  const auto is_bad = [](std::size_t index) { return index == 2 || index == 3 || index == 9; };
  b.computing = true;
  for (std::size_t index = 0; index < remote.size(); ++index) {
    const RemoteSpot spot{target->remote.address + index, target->remote.key + (is_bad(index) ? 1 : 0)};
    Buffer& source = sources.emplace_back(1, static_cast<std::uint8_t>(index + 1));
    ASSERT_TRUE(to_b.start(
        writes.emplace_back(transfer_of(TransferKind::write, Purpose::application, source, nullptr, spot))));
    ASSERT_TRUE(to_b.send());
  }
  pass(10ms);
  for (std::size_t index = 0; index < remote.size(); ++index) {
    EXPECT_EQ(a.outcomes.at(&writes[index]), is_bad(index) ? FI_EACCES : 0);
    EXPECT_EQ(remote[index], is_bad(index) ? 0 : index + 1);
  }
  EXPECT_EQ(write({42}, target->remote), 0);
  b.poll();
  EXPECT_EQ(b.latest().received, remote.size());
  EXPECT_EQ(fake::counters().live_reliable_pairs, 4U);
}

TEST_F(VerbsTransfer, StaleKeyMissesNewerMemoryThoughTheAdapterReusesIt) {
  Buffer remote(8);
  const RemoteSpot stale = b.enroll(remote, kEverything, Purpose::application)->remote;
  const auto newer = b.enroll(remote, kEverything, Purpose::application);
  ASSERT_EQ(newer->remote.key, stale.key);
  EXPECT_EQ(write({1}, stale), FI_EACCES);
  EXPECT_EQ(remote, Buffer(8));
}

TEST_F(VerbsTransfer, RegistrationGrantsOnlyItsRightsAndItsRange) {
  Buffer remote(16);
  const auto read_only = b.enroll(remote, {.remote_read = true}, Purpose::application);
  const auto half = b.enroll(std::span(remote).first(8), {.remote_write = true}, Purpose::application);
  Buffer local(8);
  EXPECT_EQ(write({1}, read_only->remote), FI_EACCES);
  EXPECT_EQ(write(Buffer(9, 1), half->remote), FI_EACCES);
  EXPECT_EQ(run(transfer_of(TransferKind::read, Purpose::application, local, nullptr, half->remote)),
            FI_EACCES);
  EXPECT_EQ(remote, Buffer(16));

  weft::test::Pages constant(4 * KiB);
  constant.protect(0, constant.size(), PROT_READ);
  EXPECT_NE(b.enroll(constant.room(), {.remote_read = true}, Purpose::message), nullptr);
  EXPECT_EQ(b.enroll(constant.room(), {.local_write = true}, Purpose::message), nullptr);
  EXPECT_EQ(errno, EFAULT);
  fake::fail_calls(fake::Call::reg_mr, ENOMEM);
  EXPECT_EQ(b.enroll(remote, {}, Purpose::message), nullptr);
  EXPECT_EQ(errno, ENOMEM);
}

TEST_F(VerbsTransfer, FirstOneWaitsForATargetWhoseProcessIsStopped) {
  Buffer local{1};
  Buffer remote(1);
  const auto target = b.enroll(remote, kEverything, Purpose::application);
  fake::filter_datagrams([](auto) { return 0U; });
  Transfer transfer = transfer_of(TransferKind::write, Purpose::application, local, nullptr, target->remote);
  ASSERT_TRUE(to_b.start(transfer));
  pass(3 * kTimeout);
  fake::filter_datagrams(nullptr);
  pass(2s);
  EXPECT_EQ(a.outcomes.at(&transfer), 0);
  EXPECT_EQ(remote, local);
}

TEST_F(VerbsTransfer, EachComesBackOnceWhereverThePeerIsKilled) {
  Buffer remote(kBuffered);
  Buffer local(kBuffered);
  const auto target = b.enroll(remote, kEverything, Purpose::application);
  std::set<std::size_t> failure_counts;
  for (int steps = 0; steps < 24; ++steps) {
    Station& victim = add();
    Contact& contact = a.connect(victim);
    std::deque<Transfer> transfers;
    for (const Purpose purpose : {Purpose::message, Purpose::application, Purpose::application}) {
      ASSERT_TRUE(contact.start(
          transfers.emplace_back(transfer_of(TransferKind::read, purpose, local, nullptr, target->remote))));
    }
    fake::set_delayed(true);
    for (int step = 0; step < steps; ++step) {
      pass(1ms);
      fake::step(0);
    }
    victim.kill();
    fake::set_delayed(false);
    pass(kTimeout + 1s);
    EXPECT_TRUE(contact.closed());
    ASSERT_EQ(a.outcomes.size(), transfers.size());
    failure_counts.insert(
        std::erase_if(a.outcomes, [](const auto& outcome) { return outcome.second == FI_ETIMEDOUT; }));
    a.outcomes.clear();
  }
  EXPECT_EQ(failure_counts, (std::set<std::size_t>{0, 1, 2, 3}));
  EXPECT_FALSE(to_b.closed());
}

}  // namespace
}  // namespace weft::verbs::test
