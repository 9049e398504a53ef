// fi_eq(3).
#include <poll.h>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class EventQueue : public testing::Test {
 protected:
  void write(std::uint64_t data) const {
    const fi_eq_entry written{.data = data};
    EXPECT_EQ(fi_eq_write(eq.get(), FI_NOTIFY, &written, sizeof written, 0), kSize);
  }
  ssize_t read(std::uint64_t flags = 0) { return fi_eq_read(eq.get(), &event, &entry, sizeof entry, flags); }
  ssize_t wait(std::chrono::milliseconds limit) {
    return fi_eq_sread(eq.get(), &event, &entry, sizeof entry, static_cast<int>(limit.count()), 0);
  }

  static constexpr ssize_t kSize = sizeof(fi_eq_entry);
  Domain domain;
  Handle<fid_eq> eq = domain.open_eq({.size = 4, .flags = FI_WRITE, .wait_obj = FI_WAIT_FD});
  std::uint32_t event = 0;
  fi_eq_entry entry{};
};
using ThreadsEventQueue = EventQueue;

TEST_F(EventQueue, WrittenEventsComeBackInOrder) {
  EXPECT_EQ(read(), -FI_EAGAIN);
  for (std::uint64_t data = 0; data < 4; ++data) write(data);
  for (std::uint64_t data = 0; data < 4; ++data) {
    for (const std::uint64_t flags : {FI_PEEK, 0ULL}) {
      ASSERT_EQ(read(flags), kSize);
      EXPECT_EQ(event, FI_NOTIFY);
      EXPECT_EQ(entry.data, data);
    }
  }
  EXPECT_EQ(read(), -FI_EAGAIN);
  fi_eq_err_entry error{};
  EXPECT_EQ(fi_eq_readerr(eq.get(), &error, 0), -FI_EAGAIN);
}

TEST_F(EventQueue, EventStaysWhenTheBufferIsTooSmall) {
  write(7);
  EXPECT_EQ(fi_eq_read(eq.get(), &event, &entry, 4, 0), -FI_ETOOSMALL);
  EXPECT_EQ(read(), kSize);
  EXPECT_EQ(entry.data, 7U);
}

TEST_F(EventQueue, DescriptorIsReadableWhileAnEventWaits) {
  pollfd descriptor{.events = POLLIN};
  must(fi_control(&eq->fid, FI_GETWAIT, &descriptor.fd));
  fid* waited = &eq->fid;
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &waited, 1), 0);
  EXPECT_EQ(poll(&descriptor, 1, 0), 0);
  write(1);
  EXPECT_EQ(poll(&descriptor, 1, 0), 1);
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &waited, 1), -FI_EAGAIN);
  EXPECT_EQ(read(), kSize);
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &waited, 1), 0);
  EXPECT_EQ(poll(&descriptor, 1, 0), 0);
}

TEST_F(EventQueue, EndpointAndDomainKeepTheirQueueOpen) {
  const auto own = std::make_shared<Domain>();
  const auto queue = own->open_eq();
  Node node({.enable = false}, own);
  must(fi_ep_bind(node.ep(), &queue->fid, 0));
  node.enable();
  pass_message(node, node);
  EXPECT_EQ(fi_close(&queue->fid), -FI_EBUSY);
  EXPECT_EQ(fi_eq_read(queue.get(), &event, &entry, sizeof entry, 0), -FI_EAGAIN);

  must(fi_domain_bind(domain.domain.get(), &eq->fid, 0));
  EXPECT_EQ(fi_close(&eq->fid), -FI_EBUSY);
  domain.domain.reset();
}

TEST_F(ThreadsEventQueue, BlockingReadTimesOutOrWakesForAnEvent) {
  EXPECT_EQ(wait(10ms), -FI_EAGAIN);
  const auto writer = in_background([&] {
    std::this_thread::sleep_for(10ms);
    write(9);
  });
  EXPECT_EQ(wait(patience()), kSize);
  EXPECT_EQ(entry.data, 9U);
}

}  // namespace
}  // namespace weft::test
