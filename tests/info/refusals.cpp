#include "fi/address.hpp"
#include "info/asking.hpp"

namespace weft::test {
namespace {

struct Spoiled {
  void (*spoil)(fi_info&);
  const char* line;
};

#define SPOIL(assignment) [](fi_info& hints) { hints.assignment; }

const Spoiled kSpoiled[] = {
    {SPOIL(caps = FI_MSG | FI_HMEM), "caps: wanted FI_HMEM, offered FI_MSG|FI_RMA|FI_TAGGED|FI_ATOMIC|"},
    {SPOIL(caps = FI_MSG | FI_NAMED_RX_CTX), "caps: wanted FI_NAMED_RX_CTX, offered"},
    {SPOIL(caps = FI_MSG | FI_TRIGGER), "caps: wanted FI_TRIGGER, offered"},
    {SPOIL(caps = FI_MSG | 1ULL << 14), "caps: wanted 0x4000, offered"},
    {SPOIL(caps = FI_MSG | FI_READ), "wanted FI_READ, offered only together with one of FI_RMA|FI_ATOMIC"},
    {SPOIL(caps = FI_MSG | FI_SOURCE_ERR),
     "wanted FI_SOURCE_ERR, offered only together with one of FI_SOURCE"},
    {SPOIL(caps = FI_RMA | FI_WRITE | FI_RMA_EVENT), "caps: wanted FI_RMA_EVENT, offered only together"},
    {SPOIL(addr_format = FI_SOCKADDR_IN), "addr_format: wanted FI_SOCKADDR_IN, offered FI_FORMAT_UNSPEC"},
    {SPOIL(tx_attr->caps = FI_MULTICAST), "tx_attr->caps: wanted FI_MULTICAST, offered FI_MSG|"},
    {SPOIL(tx_attr->op_flags = FI_COMMIT_COMPLETE), "tx_attr->op_flags: wanted 0x40000000, offered FI_"},
    {SPOIL(tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_RAW),
     "tx_attr->msg_order: wanted FI_ORDER_RAW, offered"},
    {SPOIL(tx_attr->comp_order = FI_ORDER_STRICT),
     "tx_attr->comp_order: wanted 0x1ff, offered FI_ORDER_NONE"},
    {SPOIL(tx_attr->inject_size = 129), "tx_attr->inject_size: wanted 129, offered 128"},
    {SPOIL(tx_attr->size = 65537), "tx_attr->size: wanted 65537, offered 65536"},
    {SPOIL(tx_attr->iov_limit = 9), "tx_attr->iov_limit: wanted 9, offered 8"},
    {SPOIL(tx_attr->rma_iov_limit = 9), "tx_attr->rma_iov_limit: wanted 9, offered 8"},
    {SPOIL(rx_attr->caps = FI_HMEM), "rx_attr->caps: wanted FI_HMEM, offered FI_MSG|"},
    {SPOIL(rx_attr->op_flags = FI_PEEK),
     "rx_attr->op_flags: wanted FI_PEEK, offered FI_MULTI_RECV|FI_COMPLETION"},
    {SPOIL(rx_attr->msg_order = FI_ORDER_RMA_WAW),
     "rx_attr->msg_order: wanted FI_ORDER_RMA_WAW, offered FI_"},
    {SPOIL(rx_attr->comp_order = FI_ORDER_DATA),
     "rx_attr->comp_order: wanted 0x10000, offered FI_ORDER_NONE"},
    {SPOIL(rx_attr->size = 4194305), "rx_attr->size: wanted 4194305, offered 4194304"},
    {SPOIL(rx_attr->iov_limit = 9), "rx_attr->iov_limit: wanted 9, offered 8"},
    {SPOIL(ep_attr->type = FI_EP_MSG), "ep_attr->type: wanted FI_EP_MSG, offered FI_EP_RDM"},
    {SPOIL(ep_attr->protocol = FI_PROTO_RXM), "ep_attr->protocol: wanted FI_PROTO_RXM, offered 0x"},
    {SPOIL(ep_attr->protocol_version = 999), "ep_attr->protocol_version: wanted 999, offered "},
    {SPOIL(ep_attr->max_msg_size = SIZE_MAX), "ep_attr->max_msg_size: wanted 18446744073709551615, offered "},
    {SPOIL(ep_attr->max_order_raw_size = 1 << 30),
     "ep_attr->max_order_raw_size: wanted 1073741824, offered "},
    {SPOIL(ep_attr->max_order_war_size = 1 << 30),
     "ep_attr->max_order_war_size: wanted 1073741824, offered "},
    {SPOIL(ep_attr->max_order_waw_size = 1 << 30),
     "ep_attr->max_order_waw_size: wanted 1073741824, offered "},
    {SPOIL(ep_attr->tx_ctx_cnt = 2), "ep_attr->tx_ctx_cnt: wanted 2, offered 1"},
    {SPOIL(ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT),
     "ep_attr->rx_ctx_cnt: wanted FI_SHARED_CONTEXT, offered 1"},
    {SPOIL(ep_attr->auth_key_size = 4), "ep_attr->auth_key_size: wanted 4, offered 0"},
    {SPOIL(domain_attr->name = strdup("mlx5_9")), "domain_attr->name: wanted mlx5_9, offered weft"},
    {SPOIL(domain_attr->mr_mode = FI_MR_BASIC | FI_MR_LOCAL),
     "mr_mode: wanted 0x5, offered FI_MR_BASIC alone"},
    {SPOIL(domain_attr->mr_mode = FI_MR_BASIC | FI_MR_SCALABLE), "domain_attr->mr_mode: wanted 0x3, offered"},
    {SPOIL(domain_attr->mr_key_size = 9), "domain_attr->mr_key_size: wanted 9, offered 8"},
    {SPOIL(domain_attr->cq_data_size = 9), "domain_attr->cq_data_size: wanted 9, offered 8"},
    {SPOIL(domain_attr->cq_cnt = 65537), "domain_attr->cq_cnt: wanted 65537, offered 65536"},
    {SPOIL(domain_attr->ep_cnt = 65537), "domain_attr->ep_cnt: wanted 65537, offered 65536"},
    {SPOIL(domain_attr->tx_ctx_cnt = 65537), "domain_attr->tx_ctx_cnt: wanted 65537, offered 65536"},
    {SPOIL(domain_attr->rx_ctx_cnt = 65537), "domain_attr->rx_ctx_cnt: wanted 65537, offered 65536"},
    {SPOIL(domain_attr->cntr_cnt = 65537), "domain_attr->cntr_cnt: wanted 65537, offered 65536"},
    {SPOIL(domain_attr->max_ep_tx_ctx = 2), "domain_attr->max_ep_tx_ctx: wanted 2, offered 1"},
    {SPOIL(domain_attr->max_ep_rx_ctx = 2), "domain_attr->max_ep_rx_ctx: wanted 2, offered 1"},
    {SPOIL(domain_attr->max_ep_stx_ctx = 1), "domain_attr->max_ep_stx_ctx: wanted 1, offered 0"},
    {SPOIL(domain_attr->max_ep_srx_ctx = 1), "domain_attr->max_ep_srx_ctx: wanted 1, offered 0"},
    {SPOIL(domain_attr->mr_iov_limit = 9), "domain_attr->mr_iov_limit: wanted 9, offered 8"},
    {SPOIL(domain_attr->caps = FI_SHARED_AV),
     "domain_attr->caps: wanted FI_SHARED_AV, offered FI_LOCAL_COMM|"},
    {SPOIL(domain_attr->auth_key_size = 4), "domain_attr->auth_key_size: wanted 4, offered 0"},
    {SPOIL(domain_attr->max_err_data = 257), "domain_attr->max_err_data: wanted 257, offered 256"},
    {SPOIL(domain_attr->mr_cnt = 1 << 30), "domain_attr->mr_cnt: wanted 1073741824, offered "},
    {SPOIL(fabric_attr->name = strdup("IB-1")), "fabric_attr->name: wanted IB-1, offered weft"},
    {SPOIL(fabric_attr->prov_version = 1 << 30), "fabric_attr->prov_version: wanted 1073741824, offered "},
};

TEST(Refusals, NameTheOneSpoiledField) {
  for (const Spoiled& spoiled : kSpoiled) {
    const Question question;
    spoiled.spoil(*question.hints);
    EXPECT_TRUE(refused(question, {spoiled.line})) << spoiled.line;
  }
}

TEST(Refusals, NameEveryFailingFieldInOneLine) {
  const Question question = with_caps(FI_MSG | FI_HMEM);
  question.hints->tx_attr->inject_size = 4096;
  question.hints->domain_attr->cq_data_size = 16;
  EXPECT_TRUE(refused(question, {"FI_HMEM", "inject_size: wanted 4096", "cq_data_size: wanted 16"}));
}

TEST(Refusals, CoverNumbersOutsideAnEnum) {
  const Question question;
  fi_domain_attr& domain = *question.hints->domain_attr;
  const int stray = 77;
  std::memcpy(&domain.threading, &stray, sizeof stray);
  std::memcpy(&domain.control_progress, &stray, sizeof stray);
  std::memcpy(&domain.data_progress, &stray, sizeof stray);
  std::memcpy(&domain.resource_mgmt, &stray, sizeof stray);
  std::memcpy(&domain.av_type, &stray, sizeof stray);
  EXPECT_TRUE(
      refused(question, {"threading: wanted 77", "control_progress: wanted 77", "data_progress: wanted 77",
                         "resource_mgmt: wanted 77", "av_type: wanted 77"}));
}

TEST(Refusals, CoverASideThatWantsMoreThanItsEndpoint) {
  const Question question = with_caps(FI_MSG);
  question.hints->tx_attr->caps = FI_MSG | FI_TAGGED;
  EXPECT_TRUE(refused(question, {"tx_attr->caps: wanted FI_TAGGED"}));
}

TEST(Refusals, CoverModeBitsUnderAnOldVersion) {
  Question question;
  question.version = FI_VERSION(1, 4);
  question.hints->domain_attr->mr_mode = FI_MR_PROV_KEY;
  EXPECT_TRUE(refused(question, {"mr_mode: wanted 0x40, offered FI_MR_BASIC or FI_MR_SCALABLE"}));
}

TEST(Refusals, CoverForeignAddresses) {
  const Question question;
  question.hints->src_addr = calloc(1, 16);
  question.hints->src_addrlen = 16;
  question.hints->dest_addr = calloc(1, sizeof(Address));
  question.hints->dest_addrlen = sizeof(Address);
  EXPECT_TRUE(refused(question, {"src_addr: wanted a foreign address of 16 bytes",
                                 "dest_addr: wanted a foreign address of 64 bytes"}));
}

TEST(Refusals, CoverABadSetting) {
  const ScopedSetting progress("PROGRESS", "yes");
  EXPECT_TRUE(refused(Question(), {"FI_WEFT_PROGRESS is 'yes', but must be 'auto' or 'manual'"}));
}

TEST(Refusals, AreSilentForUtilityProviders) {
  for (const char* layered : {"weft;ofi_rxm", "weft;ofi_rxd"}) {
    const Question question;
    free(std::exchange(question.hints->fabric_attr->prov_name, strdup(layered)));
    const Outcome outcome = ask(question);
    EXPECT_EQ(outcome.result, -FI_ENODATA) << layered;
    EXPECT_EQ(outcome.lines, std::vector<std::string>{}) << layered;
  }
}

TEST(Refusals, AlsoMeetAnAnswerThatWasChangedBeforeOpening) {
  const Domain domain(granted(Question()));
  domain.info->tx_attr->inject_size = 4096;
  const Warnings warnings;
  fid_domain* second = nullptr;
  EXPECT_EQ(fi_domain(domain.fabric.get(), domain.info.get(), &second, nullptr), -FI_EINVAL);
  fid_ep* endpoint = nullptr;
  EXPECT_EQ(fi_endpoint(domain.domain.get(), domain.info.get(), &endpoint, nullptr), -FI_EINVAL);
  EXPECT_EQ(warnings.containing("tx_attr->inject_size: wanted 4096, offered 128").size(), 2U);
}

}  // namespace
}  // namespace weft::test
