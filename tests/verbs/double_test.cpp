// Every other test relies on the double to object, so these show that it does.
#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

/// One queue pair that is connected to itself.
class VerbsDouble : public VerbsLink {
 protected:
  VerbsDouble() { queues.connect_pair(pair.get(), 0, port, port.route, {pair->qp_num, 0}, 0); }

  int post(ibv_qp* to, unsigned flags, ibv_sge piece = {}) {
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = flags};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(to, &request, &refused);
  }
  static void expect_violation(const std::string& part) {
    const std::vector<std::string> violations = fake::take_violations();
    ASSERT_FALSE(violations.empty()) << part;
    EXPECT_MENTIONS(violations.front(), part);
  }

  const Port port = choose_port({}).port.value();
  const std::shared_ptr<Device> device = Device::shared(port.device);
  const Plan plan{.frame_size = kLeastFrameSize, .receives = 4, .completions = 8, .depth = 16};
  Queues queues{*device, plan, kTimeout};
  PairHandle pair = queues.create_pair(PairRole::messages, port, nullptr);
};

TEST_F(VerbsDouble, FreesASendSlotOnlyWhenACompletionIsPolled) {
  for (unsigned count = 1; count < plan.depth; ++count) ASSERT_EQ(post(pair.get(), 0), 0);
  ASSERT_EQ(post(pair.get(), IBV_SEND_SIGNALED), 0);
  EXPECT_EQ(post(pair.get(), 0), ENOMEM);
  expect_violation("send queue is full");
  ibv_wc completion{};
  ASSERT_EQ(ibv_poll_cq(queues.completions().get(), 1, &completion), 1);
  EXPECT_NE(completion.byte_len, 0U) << "junk";
  EXPECT_EQ(post(pair.get(), 0), 0);
}

TEST_F(VerbsDouble, FlushesUnsignalledRequestsTooAndReportsTheOverrun) {
  halt(pair.get());
  for (unsigned count = 0; count <= plan.completions; ++count) ASSERT_EQ(post(pair.get(), 0), 0);
  expect_violation("overran");
  pair.reset();
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(queues.completions().get(), 1, &completion), 0) << "destroying erases completions";
}

TEST_F(VerbsDouble, RefusesSkippedStatesWrongFieldsAndEarlySends) {
  const PairHandle fresh = queues.create_pair(PairRole::messages, port, nullptr);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS};
  EXPECT_EQ(ibv_modify_qp(fresh.get(), &attributes, IBV_QP_STATE), EINVAL);
  expect_violation("cannot go");
  attributes.qp_state = IBV_QPS_RTR;
  EXPECT_EQ(ibv_modify_qp(fresh.get(), &attributes, IBV_QP_STATE | IBV_QP_AV), EINVAL);
  expect_violation("wrong fields");
  EXPECT_EQ(post(fresh.get(), 0), ENOMEM);
  expect_violation("before RTS");
}

TEST_F(VerbsDouble, ObjectsToBadBuffersAndToDestroyingWhatIsInUse) {
  Buffer bytes(kBuffered);
  const ibv_sge piece{address_of(bytes.data()), kBuffered, 0};
  EXPECT_EQ(post(pair.get(), IBV_SEND_INLINE, piece), ENOMEM);
  expect_violation("inline");
  EXPECT_EQ(post(pair.get(), 0, piece), 0);
  expect_violation("not registered");
  EXPECT_EQ(register_region(device->domain(), bytes.data(), 1, piece.addr + 1, 0), nullptr);
  expect_violation("page offset");
  EXPECT_EQ(ibv_destroy_cq(queues.completions().get()), EBUSY);
  expect_violation("in use");

  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(device->context(), &event), 0);
  EXPECT_EQ(ibv_destroy_qp(pair.get()), EBUSY);
  expect_violation("unacknowledged");
  ibv_ack_async_event(&event);
}

}  // namespace
}  // namespace weft::verbs::test
