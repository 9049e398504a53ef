// The hints that real libraries pass, and what each needs of the answer.
#include <algorithm>

#include "info/asking.hpp"

namespace weft::test {
namespace {

constexpr std::uint64_t kAtomicOrders =
    FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
constexpr int kVerbsModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

Question consumer(std::uint32_t version, std::uint64_t caps, int mr_mode) {
  Question question = with_caps(caps);
  question.version = std::min(version, fi_version());
  question.hints->mode = FI_CONTEXT | FI_CONTEXT2;
  question.hints->ep_attr->type = FI_EP_RDM;
  question.hints->domain_attr->mr_mode = mr_mode;
  return question;
}

Question matching_consumer(std::uint32_t version, std::uint64_t caps, int mr_mode) {
  Question question = consumer(version, caps, mr_mode);
  fi_info& hints = *question.hints;
  hints.tx_attr->msg_order = hints.rx_attr->msg_order = FI_ORDER_SAS;
  hints.tx_attr->op_flags = hints.rx_attr->op_flags = FI_COMPLETION;
  hints.domain_attr->threading = FI_THREAD_DOMAIN;
  hints.domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints.domain_attr->av_type = FI_AV_MAP;
  hints.domain_attr->cq_data_size = 4;
  return question;
}

/// The second call of MPICH and of Intel MPI, which ask for all that the first one offered.
Question mpich_family(std::uint32_t first_version, std::uint32_t version, int mr_mode) {
  const Handle<fi_info> first = granted(without_hints(first_version));
  constexpr std::uint64_t kScored = FI_TAGGED | FI_MSG | FI_MULTI_RECV | FI_RMA | FI_ATOMIC;
  EXPECT_EQ(first->caps & (kScored | FI_SOURCE_ERR | FI_NAMED_RX_CTX), kScored);
  EXPECT_EQ(first->tx_attr->msg_order, FI_ORDER_SAS | kAtomicOrders);

  Question question = matching_consumer(version, first->caps, mr_mode);
  fi_info& hints = *question.hints;
  hints.mode |= FI_ASYNC_IOV | FI_RX_CQ_DATA;
  hints.addr_format = first->addr_format;
  hints.tx_attr->op_flags |= FI_DELIVERY_COMPLETE;
  hints.tx_attr->msg_order |= kAtomicOrders;
  hints.domain_attr->mode = FI_RESTRICTED_COMP;
  hints.domain_attr->control_progress = hints.domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints.domain_attr->av_type = FI_AV_TABLE;
  return question;
}

void expect_to_serve(const Question& question, int mr_mode) {
  const Domain domain(granted(question));
  const fi_info& info = *domain.info;
  const fi_info& hints = *question.hints;
  EXPECT_EQ(info.caps & hints.caps, hints.caps);
  EXPECT_EQ(info.mode | info.domain_attr->mode, 0U);
  EXPECT_EQ(info.domain_attr->mr_mode, mr_mode);
  EXPECT_EQ(info.tx_attr->op_flags, hints.tx_attr->op_flags);
  if (hints.domain_attr->threading != FI_THREAD_UNSPEC) {
    EXPECT_EQ(info.domain_attr->threading, hints.domain_attr->threading);
  }
  EXPECT_EQ(info.ep_attr->mem_tag_format >> 63, 1U);
  EXPECT_GT(info.ep_attr->max_msg_size, std::size_t{1} << 40);
  EXPECT_EQ(info.domain_attr->cq_data_size, 8U);
  EXPECT_EQ(info.domain_attr->mr_key_size, 8U);
  // Anything more, and MPI libraries open scalable endpoints or shared contexts.
  EXPECT_EQ(info.domain_attr->max_ep_tx_ctx, 1U);
  EXPECT_EQ(info.domain_attr->max_ep_rx_ctx, 1U);
  EXPECT_EQ(info.domain_attr->max_ep_stx_ctx, 0U);
  EXPECT_NE(domain.open_endpoint(), nullptr);
}

constexpr std::uint64_t kOpenMpiCaps = FI_TAGGED | FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;

TEST(Consumers, OpenMpi4Messages) {
  expect_to_serve(matching_consumer(FI_VERSION(1, 5), kOpenMpiCaps, 0), 0);
}

TEST(Consumers, OpenMpi5MessagesAfterItDropsDeviceMemory) {
  const Question question =
      matching_consumer(FI_VERSION(1, 18), kOpenMpiCaps | FI_MSG | FI_HMEM, FI_MR_ALLOCATED | FI_MR_HMEM);
  EXPECT_TRUE(refused(question, {"FI_HMEM"}));
  question.hints->caps &= ~FI_HMEM;
  expect_to_serve(question, FI_MR_ALLOCATED);
  question.hints->domain_attr->threading = FI_THREAD_SAFE;
  expect_to_serve(question, FI_MR_ALLOCATED);
}

TEST(Consumers, OpenMpi4Windows) {
  const Question question = consumer(FI_VERSION(1, 5), FI_RMA | FI_ATOMIC, kVerbsModes);
  question.hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  question.hints->tx_attr->iov_limit = question.hints->rx_attr->iov_limit = 1;
  expect_to_serve(question, kVerbsModes);
}

TEST(Consumers, OpenMpi5WindowsGetADomainOfTheirOwn) {
  const Domain messages(granted(matching_consumer(FI_VERSION(1, 18), kOpenMpiCaps, FI_MR_ALLOCATED)));
  const Question question = consumer(FI_VERSION(1, 18), FI_RMA | FI_ATOMIC, kVerbsModes | FI_MR_ENDPOINT);
  question.hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE | FI_COMPLETION;
  question.hints->domain_attr->threading = FI_THREAD_DOMAIN;
  question.hints->fabric_attr->fabric = messages.fabric.get();
  question.hints->domain_attr->domain = messages.domain.get();
  EXPECT_EQ(granted(question)->domain_attr->domain, nullptr);
  expect_to_serve(question, kVerbsModes);
}

TEST(Consumers, Mpich) {
  const Question question = mpich_family(fi_version(), FI_VERSION(1, 19), FI_MR_ENDPOINT);
  question.hints->ep_attr->mem_tag_format = 0x00c000007fffffff;
  expect_to_serve(question, 0);
}

TEST(Consumers, IntelMpi) {
  const Question question = mpich_family(0, FI_VERSION(1, 5), kVerbsModes);
  question.hints->domain_attr->cq_data_size = 0;
  expect_to_serve(question, FI_MR_ALLOCATED);
}

TEST(Consumers, Mercury) {
  const Question question = consumer(
      FI_VERSION(1, 20), FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_MULTI_RECV, kVerbsModes);
  question.hints->tx_attr->op_flags = FI_INJECT_COMPLETE;
  expect_to_serve(question, kVerbsModes);
}

TEST(Consumers, OpenShmemIsServedUnlessItInsistsOnASharedContext) {
  const Question question =
      consumer(FI_VERSION(1, 5), FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE, FI_MR_SCALABLE);
  fi_info& hints = *question.hints;
  free(std::exchange(hints.rx_attr, nullptr));
  hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints.tx_attr->inject_size = 16;
  hints.domain_attr->data_progress = FI_PROGRESS_AUTO;
  expect_to_serve(question, FI_MR_SCALABLE);
  EXPECT_EQ(granted(question)->domain_attr->data_progress, FI_PROGRESS_AUTO);

  hints.ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
  EXPECT_TRUE(refused(question, {"ep_attr->tx_ctx_cnt: wanted FI_SHARED_CONTEXT"}));
}

}  // namespace
}  // namespace weft::test
