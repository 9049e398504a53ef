// fi_endpoint(3): states, controls, options, and what bad arguments get.
#include "api/suite.hpp"

namespace weft::test {
namespace {

using Endpoint = Pair;

std::uint64_t default_flags(fid_ep* ep, std::uint64_t direction) {
  must(fi_control(&ep->fid, FI_GETOPSFLAG, &direction));
  return direction & ~(FI_TRANSMIT | FI_RECV);
}

TEST_F(Endpoint, NameHasOneShortLengthThatCanBeAskedFor) {
  std::size_t size = 0;
  EXPECT_EQ(fi_getname(&a.ep()->fid, nullptr, &size), -FI_ETOOSMALL);
  EXPECT_LE(size, 64U);
  EXPECT_EQ(size, b.name().size());
  EXPECT_NE(a.name(), b.name());
  Buffer room(size, kGuard);
  size = 8;
  EXPECT_EQ(fi_getname(&a.ep()->fid, room.data(), &size), -FI_ETOOSMALL);
  EXPECT_TRUE(holds_only(View(room).subspan(8), kGuard));
}

TEST_F(Endpoint, EnablingNeedsAnAddressVectorAndAQueue) {
  const auto without_av = a.domain()->open_endpoint();
  must(fi_ep_bind(without_av.get(), &a.cq()->fid, FI_TRANSMIT | FI_RECV));
  EXPECT_EQ(fi_enable(without_av.get()), -FI_ENOAV);
  const auto without_cq = a.domain()->open_endpoint();
  must(fi_ep_bind(without_cq.get(), &a.av()->fid, 0));
  EXPECT_EQ(fi_enable(without_cq.get()), -FI_ENOCQ);
  pass_message(a, b);
  must(fi_ep_bind(without_cq.get(), &a.cq()->fid, FI_TRANSMIT | FI_RECV));
  EXPECT_EQ(fi_enable(without_cq.get()), 0);
}

TEST_F(Endpoint, NothingIsPostedBeforeEnablingAndNothingBoundAfter) {
  Node c({.enable = false});
  const fi_addr_t to = c.peer(a);
  std::uint64_t word = 0;
  EXPECT_EQ(fi_tinject(c.ep(), &word, 8, to, 1), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_send(c.ep(), &word, 8, nullptr, to, nullptr), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_recv(c.ep(), &word, 8, nullptr, to, nullptr), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_read(c.ep(), &word, 8, nullptr, to, 0, 0, nullptr), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_inject_atomic(c.ep(), &word, 1, to, 0, 0, FI_UINT64, FI_SUM), -FI_EOPBADSTATE);
  EXPECT_TRUE(c.quiet());
  c.enable();
  const auto counter = c.domain()->open_counter();
  EXPECT_EQ(fi_ep_bind(c.ep(), &counter->fid, FI_SEND), -FI_EOPBADSTATE);
  pass_message(c, a);
}

TEST_F(Endpoint, BadBindingsAreRefused) {
  Node c({.enable = false}, a.domain());
  EXPECT_EQ(fi_ep_bind(c.ep(), &a.av()->fid, 0), -FI_EINVAL);
  EXPECT_EQ(fi_ep_bind(c.ep(), &a.cq()->fid, FI_RECV), -FI_EINVAL);
  const auto bare = a.domain()->open_endpoint();
  EXPECT_LT(fi_ep_bind(bare.get(), &a.cq()->fid, FI_SELECTIVE_COMPLETION), 0);
  EXPECT_LT(fi_ep_bind(bare.get(), &b.cq()->fid, FI_RECV), 0) << "a queue of another domain";
  EXPECT_EQ(fi_ep_bind(bare.get(), &a.ep()->fid, 0), -FI_EINVAL);
  c.enable();
  pass_message(c, b);
}

TEST_F(Endpoint, ObjectsInUseDoNotClose) {
  const Domain& domain = *a.domain();
  for (fid* object : {&a.av()->fid, &a.cq()->fid, &domain.domain->fid, &domain.fabric->fid}) {
    ASSERT_EQ(fi_close(object), -FI_EBUSY);
  }
  pass_message(a, b);
}

TEST_F(Endpoint, BadArgumentsAreRefusedAndCostNothingAccepted) {
  const Op receive = b.trecv({}, 1);
  const Warnings warnings;
  Buffer data(a.info().tx_attr->inject_size + 8);
  const std::vector<iovec> many = cut(data, a.info().tx_attr->iov_limit + 1);
  const iovec whole{data.data(), data.size()};
  const std::array<iovec, 2> wrapping{{{data.data(), SIZE_MAX}, {data.data(), 9}}};
  const fi_msg_tagged message{&whole, nullptr, 1, to_b, 1, 0, nullptr, 0};
  const std::vector<fi_rma_iov> places(a.info().tx_attr->rma_iov_limit + 1, {0, 1, 0});
  const fi_msg_rma too_many_places{&whole, nullptr, 1, to_b, places.data(), places.size(), nullptr, 0};
  const fi_msg_rma unequal_lengths{&whole, nullptr, 1, to_b, places.data(), 1, nullptr, 0};
  fid_ep* ep = a.ep();

  const std::vector<std::pair<ssize_t, int>> outcomes{
      {fi_tinject(ep, nullptr, 0, 77, 1), FI_EINVAL},
      {fi_tsend(ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, nullptr), FI_EINVAL},
      {fi_trecv(ep, nullptr, 0, nullptr, 77, 1, 0, nullptr), FI_EINVAL},
      {fi_write(ep, data.data(), 8, nullptr, 77, 0, 0, nullptr), FI_EINVAL},
      {fi_tsendv(ep, many.data(), nullptr, many.size(), to_b, 1, nullptr), FI_EINVAL},
      {fi_recvv(ep, many.data(), nullptr, many.size(), to_b, nullptr), FI_EINVAL},
      {fi_readv(ep, many.data(), nullptr, many.size(), to_b, 0, 0, nullptr), FI_EINVAL},
      {fi_writemsg(ep, &too_many_places, 0), FI_EINVAL},
      {fi_writemsg(ep, &unequal_lengths, 0), FI_EINVAL},
      {fi_tinject(ep, data.data(), data.size(), to_b, 1), FI_EMSGSIZE},
      {fi_tsendmsg(ep, &message, FI_INJECT), FI_EMSGSIZE},
      {fi_inject_write(ep, data.data(), data.size(), to_b, 0, 0), FI_EMSGSIZE},
      {fi_inject_atomic(ep, data.data(), data.size(), to_b, 0, 0, FI_UINT8, FI_SUM), FI_EMSGSIZE},
      {fi_send(ep, data.data(), a.info().ep_attr->max_msg_size + 1, nullptr, to_b, nullptr), FI_EMSGSIZE},
      {fi_sendv(ep, wrapping.data(), nullptr, 2, to_b, nullptr), FI_EMSGSIZE},
      {fi_tsendmsg(ep, &message, FI_TRIGGER), FI_EBADFLAGS},
      {fi_tsendmsg(ep, &message, FI_COMMIT_COMPLETE), FI_EBADFLAGS},
  };
  for (std::size_t row = 0; row < outcomes.size(); ++row)
    EXPECT_EQ(outcomes[row].first, -outcomes[row].second) << "row " << row;
  EXPECT_EQ(warnings.containing("").size(), outcomes.size());
  EXPECT_TRUE(a.quiet());
  a.done(a.tsend(to_b, {}, 1));
  b.done(receive);
}

TEST_F(Endpoint, DefaultFlagsCanBeReadAndReplaced) {
  Node c({.rx_flags = FI_COMPLETION, .selective = true});
  EXPECT_EQ(default_flags(c.ep(), FI_TRANSMIT), c.info().tx_attr->op_flags);
  EXPECT_EQ(default_flags(c.ep(), FI_RECV), FI_COMPLETION);
  for (std::uint64_t unclear : {0ULL, FI_TRANSMIT | FI_RECV}) {
    EXPECT_EQ(fi_control(&c.ep()->fid, FI_GETOPSFLAG, &unclear), -FI_EINVAL);
    EXPECT_EQ(fi_control(&c.ep()->fid, FI_SETOPSFLAG, &unclear), -FI_EINVAL);
  }
  std::uint64_t flags = FI_TRANSMIT | FI_COMPLETION | FI_DELIVERY_COMPLETE;
  must(fi_control(&c.ep()->fid, FI_SETOPSFLAG, &flags));
  EXPECT_EQ(default_flags(c.ep(), FI_TRANSMIT), FI_COMPLETION | FI_DELIVERY_COMPLETE);
  const Op send = c.op();
  a.paused = true;
  POST(fi_send(c.ep(), nullptr, 0, nullptr, c.peer(a), send));
  EXPECT_TRUE(c.quiet());
  a.paused = false;
  c.done(send);
}

TEST_F(Endpoint, AliasDiffersOnlyInItsDefaultFlags) {
  Node c({.selective = true});
  fid_ep* opened = nullptr;
  must(fi_ep_alias(c.ep(), &opened, FI_TRANSMIT | FI_COMPLETION));
  const Handle<fid_ep> alias(opened);
  EXPECT_EQ(default_flags(alias.get(), FI_TRANSMIT), FI_COMPLETION);
  EXPECT_EQ(name_of(alias.get()), c.name());
  const std::array sends{c.op(), c.op()};
  POST(fi_tsend(c.ep(), nullptr, 0, nullptr, c.peer(a), 1, sends[0]));
  POST(fi_tsend(alias.get(), nullptr, 0, nullptr, c.peer(a), 2, sends[1]));
  EXPECT_EQ(c.next().op_context, sends[1]);
  for (const std::uint64_t tag : {1, 2}) EXPECT_EQ(a.done(a.trecv({}, 0, kAnyTag, a.peer(c))).tag, tag);
  EXPECT_EQ(fi_ep_alias(c.ep(), &opened, FI_TRANSMIT | FI_RECV), -FI_EINVAL);
  ASSERT_EQ(fi_close(&c.ep()->fid), -FI_EBUSY);
}

TEST_F(Endpoint, MultiReceiveMinimumCanBeSetBeforeAndAfterEnabling) {
  Node c({.enable = false});
  fid* ep = &c.ep()->fid;
  for (const std::size_t wanted : {100, 16384}) {
    std::size_t value = 0;
    std::size_t size = sizeof value;
    must(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &wanted, sizeof wanted));
    if (wanted == 100) {
      must(fi_getopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size));
      EXPECT_EQ(std::exchange(value, 0), wanted);
      c.enable();
    }
    must(fi_getopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size));
    EXPECT_EQ(value, wanted);
    EXPECT_EQ(size, sizeof value);
  }
}

TEST_F(Endpoint, UnknownOrMisshapenOptionsAreRefused) {
  fid* ep = &a.ep()->fid;
  std::size_t value = 0;
  std::size_t size = sizeof value;
  EXPECT_EQ(fi_getopt(ep, FI_OPT_ENDPOINT, 9999, &value, &size), -FI_ENOPROTOOPT);
  EXPECT_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, 9999, &value, size), -FI_ENOPROTOOPT);
  EXPECT_EQ(fi_setopt(ep, 9999, FI_OPT_MIN_MULTI_RECV, &value, size), -FI_ENOPROTOOPT);
  size = 1;
  EXPECT_EQ(fi_getopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size), -FI_ETOOSMALL);
  EXPECT_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, 1), -FI_EINVAL);
}

TEST_F(Endpoint, CallsForWhatIsNotOfferedSaySo) {
  fid_domain* domain = a.domain()->domain.get();
  fid_fabric* fabric = a.domain()->fabric.get();
  fi_info* info = a.domain()->info.get();
  fid_ep* ep = nullptr;
  fid_stx* stx = nullptr;
  fid_pep* pep = nullptr;
  fid_wait* wait_set = nullptr;
  fid_poll* poll_set = nullptr;
  fid_mc* group = nullptr;
  fi_wait_attr wait_attr{};
  fi_poll_attr poll_attr{};
  void* ops = nullptr;
  int row = 0;
  for (const int outcome :
       {fi_scalable_ep(domain, info, &ep, nullptr), fi_stx_context(domain, info->tx_attr, &stx, nullptr),
        fi_srx_context(domain, info->rx_attr, &ep, nullptr), fi_tx_context(a.ep(), 0, nullptr, &ep, nullptr),
        fi_rx_context(a.ep(), 0, nullptr, &ep, nullptr), fi_passive_ep(fabric, info, &pep, nullptr),
        fi_wait_open(fabric, &wait_attr, &wait_set), fi_poll_open(domain, &poll_attr, &poll_set),
        fi_connect(a.ep(), b.name().data(), nullptr, 0), fi_accept(a.ep(), nullptr, 0),
        fi_shutdown(a.ep(), 0), fi_join(a.ep(), b.name().data(), 0, &group, nullptr),
        fi_control(&a.ep()->fid, 9999, &ops), fi_open_ops(&a.ep()->fid, "no such ops", 0, &ops, nullptr)}) {
    EXPECT_EQ(outcome, -FI_ENOSYS) << "call " << row;
    ++row;
  }
}

TEST_F(Endpoint, ClosingDropsWhatIsPendingAndLeavesItsBuffersAlone) {
  const Buffer data = pattern(2 * MiB, 1);
  Buffer room(data.size());
  b.trecv({}, 1);
  b.recv(room, FI_ADDR_UNSPEC, FI_MULTI_RECV);
  b.tsend(to_a, data, 2);
  const Op send = a.tsend(to_b, data, 3);
  b.await_unexpected(3);
  b.trecv(room, 3);
  b.close();
  std::fill(room.begin(), room.end(), kGuard);
  a.wait(send);
  while (const auto entry = b.poll()) EXPECT_EQ(entry->tag, 3U);
  EXPECT_TRUE(holds_only(room, kGuard));
}

}  // namespace
}  // namespace weft::test
