// The calls of fi_atomic(3), their limits and their order.
#include <set>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class Atomics : public Pair {
 protected:
  using Words = std::array<std::uint64_t, 6>;

  Words target{10, 20, 30, 40, 50, 60};
  Region region = b.expose(bytes_of(target));
  Remote at = region.start;
};

TEST_F(Atomics, VectorsOfOperandsComparandsAndResultsAreCutIndependently) {
  Words operand{1, 2, 3, 4, 5, 6};
  Words result{};
  const std::array<fi_ioc, 2> operands{{{&operand[4], 2}, {&operand[0], 4}}};
  std::array<fi_ioc, 3> results{{{&result[1], 5}, {nullptr, 0}, {&result[0], 1}}};
  const Op context = a.op();

  POST(fi_atomicv(a.ep(), operands.data(), nullptr, 2, to_b, at.address, at.key, FI_UINT64, FI_SUM, context));
  a.done(context);
  POST(fi_fetch_atomicv(a.ep(), operands.data(), nullptr, 2, results.data(), nullptr, 3, to_b, at.address,
                        at.key, FI_UINT64, FI_SUM, context));
  a.done(context);
  EXPECT_EQ(result, (Words{64, 15, 26, 31, 42, 53}));
  EXPECT_EQ(target, (Words{20, 32, 32, 44, 56, 68}));

  Words compare{44, 0, 68, 20, 0, 32};
  const std::array<fi_ioc, 2> compares{{{&compare[3], 3}, {&compare[0], 3}}};
  POST(fi_compare_atomicv(a.ep(), operands.data(), nullptr, 2, compares.data(), nullptr, 2, results.data(),
                          nullptr, 3, to_b, at.address, at.key, FI_UINT64, FI_CSWAP, context));
  a.done(context);
  EXPECT_EQ(result, (Words{68, 20, 32, 32, 44, 56}));
  EXPECT_EQ(target, (Words{5, 32, 1, 2, 56, 4}));
}

TEST_F(Atomics, RemoteVectorSpansRegions) {
  std::uint64_t other = 70;
  const Region second = b.expose(bytes_of(other));
  Words operand{1, 2, 3};
  Words result{};
  const fi_ioc operands{operand.data(), 3};
  fi_ioc results{result.data(), 3};
  const std::array<fi_rma_ioc, 2> targets{
      {{second.start.address, 1, second.start.key}, {at.address + 32, 2, at.key}}};
  const fi_msg_atomic message{&operands, nullptr, 1, to_b, targets.data(), 2, FI_UINT64, FI_SUM, a.op(), 0};
  POST(fi_fetch_atomicmsg(a.ep(), &message, &results, nullptr, 1, 0));
  a.done(message.context);
  EXPECT_EQ(result, (Words{70, 50, 60}));
  EXPECT_EQ(other, 71U);
  EXPECT_EQ(target, (Words{10, 20, 30, 40, 52, 63}));
}

TEST_F(Atomics, InjectedOperationsKeepTheirOrderAndReportNothing) {
  std::uint64_t expected = target[0];
  for (std::uint64_t step = 0; step < 400; ++step) {
    std::uint64_t operand = 2 * step + 3;
    POST(fi_inject_atomic(a.ep(), &operand, 1, to_b, at.address, at.key, FI_UINT64,
                          step % 2 == 0 ? FI_SUM : FI_PROD));
    expected = step % 2 == 0 ? expected + operand : expected * operand;
  }
  EXPECT_EQ(a.fetch_add(to_b, at, 0), expected);
  EXPECT_TRUE(a.quiet());
}

TEST_F(Atomics, InjectFlagCopiesOperandAndComparand) {
  const Buffer large = pattern(kLarge, 1);
  const Op receive = b.trecv({}, 1);
  const Op blocker = a.tsend(to_b, large, 1);
  std::uint64_t operand = 11;
  std::uint64_t compare = 10;
  std::uint64_t result = 0;
  const fi_ioc operands{&operand, 1};
  const fi_ioc compares{&compare, 1};
  fi_ioc results{&result, 1};
  const fi_rma_ioc place{at.address, 1, at.key};
  const fi_msg_atomic message{&operands, nullptr, 1, to_b, &place, 1, FI_UINT64, FI_CSWAP, a.op(), 0};
  POST(fi_compare_atomicmsg(a.ep(), &message, &compares, nullptr, 1, &results, nullptr, 1,
                            FI_INJECT | FI_FENCE));
  operand = compare = 0;
  expect_failure(b, receive, FI_ETRUNC);
  a.done(blocker);
  a.done(message.context);
  EXPECT_EQ(result, 10U);
  EXPECT_EQ(target[0], 11U);
}

TEST_F(Atomics, RemoteDataIsReportedAtTheTarget) {
  std::uint64_t operand = 1;
  const fi_ioc operands{&operand, 1};
  const fi_rma_ioc place{at.address, 1, at.key};
  const fi_msg_atomic message{&operands, nullptr, 1, to_b, &place, 1, FI_UINT64, FI_SUM, a.op(), kCqData};
  POST(fi_atomicmsg(a.ep(), &message, FI_REMOTE_CQ_DATA));
  const Completion entry = b.next();
  EXPECT_EQ(entry.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(entry.data, kCqData);
  EXPECT_EQ(target[0], 11U);
  a.done(message.context);
}

TEST_F(Atomics, LargestCountWorksInOrderAndOneMoreIsRefused) {
  std::size_t count = 0;
  must(fi_compare_atomicvalid(a.ep(), FI_UINT64, FI_CSWAP, &count));
  const std::size_t size = count * sizeof(std::uint64_t);
  Buffer memory = pattern(size, 1);
  const Region large = b.expose(memory);
  const Buffer compare = memory;
  const Buffer operand = pattern(size, 2);
  Buffer result(size);
  const Op context = a.op();
  const auto swap = [&](std::size_t elements) {
    return fi_compare_atomic(a.ep(), operand.data(), elements, nullptr, compare.data(), nullptr,
                             result.data(), nullptr, to_b, large.start.address, large.start.key, FI_UINT64,
                             FI_CSWAP, context);
  };
  EXPECT_EQ(swap(count + 1), -FI_EMSGSIZE);
  EXPECT_EQ(swap((SIZE_MAX >> 3) + 2), -FI_EMSGSIZE);
  POST(swap(count));
  std::uint64_t last = a.fetch_add(to_b, large.start + (size - 8), 0);
  EXPECT_BYTES(bytes_of(last), View(operand).last(8));
  a.done(context);
  EXPECT_BYTES(result, compare);
  EXPECT_BYTES(memory, operand);
}

TEST_F(Atomics, UnalignedTargetIsUpdatedOrRefusedButNeverTorn) {
  const std::uint64_t operand = 1;
  const Op context = a.op();
  Words expected = target;
  const ssize_t accepted = retry([&] {
    return fi_atomic(a.ep(), &operand, 1, nullptr, to_b, at.address + 4, at.key, FI_UINT64, FI_SUM, context);
  });
  if (accepted == 0 && a.wait(context).err == 0) expected[0] += std::uint64_t{1} << 32;
  a.fetch_add(to_b, at, 0);
  EXPECT_EQ(target, expected);
}

TEST_F(Atomics, UnknownTypesOperationsAndQueriesAreRefused) {
  std::size_t count = 0;
  EXPECT_EQ(fi_atomicvalid(a.ep(), FI_VOID, FI_SUM, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_fetch_atomicvalid(a.ep(), FI_UINT64, FI_NOOP, &count), -FI_EOPNOTSUPP);
  fi_atomic_attr attr{};
  for (const std::uint64_t flags : {FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC, FI_TAGGED}) {
    EXPECT_LT(fi_query_atomic(a.domain()->domain.get(), FI_UINT64, FI_SUM, &attr, flags), 0);
  }
}

TEST(Atomic, LocalAndNetworkPeersAndTheTargetDrawEachTicketOnce) {
  constexpr std::size_t kEach = 200;
  const MixedLinks nodes;
  const std::array origins{nodes.hub.get(), nodes.near.get(), nodes.far.get()};
  std::uint64_t word = 0;
  const Region region = nodes.hub->expose(bytes_of(word));
  const std::uint64_t one = 1;
  std::vector<std::uint64_t> tickets(origins.size() * kEach);
  for (std::size_t index = 0; index < tickets.size(); ++index) {
    Node& origin = *origins[index % origins.size()];
    POST(fi_fetch_atomic(origin.ep(), &one, 1, nullptr, &tickets[index], nullptr, origin.peer(*nodes.hub),
                         region.start.address, region.start.key, FI_UINT64, FI_SUM, nullptr));
  }
  for (std::size_t index = 0; index < tickets.size(); ++index)
    ASSERT_EQ(origins[index % origins.size()]->next().err, 0);
  EXPECT_EQ(word, tickets.size());
  EXPECT_EQ(std::set(tickets.begin(), tickets.end()).size(), tickets.size());
}

}  // namespace
}  // namespace weft::test
