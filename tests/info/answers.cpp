#include <random>

#include "info/asking.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

constexpr std::uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t kAccess = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr int kBasicBits = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

std::string printed(const fi_info& info) { return fi_tostr(&info, FI_TYPE_INFO); }

TEST(Answers, WithoutHintsOfferEverythingButSourceErrors) {
  const Handle<fi_info> info = granted(without_hints(fi_version()));
  EXPECT_EQ(info->caps, FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | kAccess |
                            FI_MULTI_RECV | FI_DIRECTED_RECV | FI_SOURCE | FI_FENCE | FI_RMA_EVENT | kReach);
  EXPECT_EQ(info->mode | info->tx_attr->mode | info->rx_attr->mode | info->domain_attr->mode, 0U);
  EXPECT_EQ(info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->domain_attr->threading, FI_THREAD_SAFE);
  EXPECT_EQ(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
  EXPECT_EQ(info->tx_attr->comp_order | info->rx_attr->comp_order, FI_ORDER_NONE);
  EXPECT_EQ(info->ep_attr->type, FI_EP_RDM);
  EXPECT_STREQ(info->fabric_attr->prov_name, "weft");
  EXPECT_STREQ(info->fabric_attr->name, "weft");
  EXPECT_STREQ(info->domain_attr->name, "weft");
}

TEST(Answers, EnableOnlyThePrimaryCapabilitiesAskedFor) {
  const std::pair<std::uint64_t, std::uint64_t> cases[] = {
      {FI_TAGGED, FI_SEND | FI_RECV},
      {FI_MSG | FI_SEND, 0},
      {FI_ATOMIC, kAccess},
      {FI_RMA | FI_REMOTE_WRITE | FI_RMA_EVENT, 0},
      {FI_MSG | FI_RMA | FI_READ, FI_SEND | FI_RECV},
      {FI_MSG | FI_RECV | FI_RMA, kAccess},
      {FI_MSG | FI_SOURCE | FI_SOURCE_ERR, FI_SEND | FI_RECV},
  };
  for (const auto& [asked, implied] : cases) {
    const Handle<fi_info> info = granted(with_caps(asked));
    EXPECT_EQ(info->caps, asked | implied | kReach);
    EXPECT_EQ(info->tx_attr->caps | info->rx_attr->caps, asked | implied);
    EXPECT_EQ(info->tx_attr->caps & (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_SOURCE), 0U);
    EXPECT_EQ(info->rx_attr->caps & (FI_SEND | FI_READ | FI_WRITE), 0U);
  }
}

TEST(Answers, LetOneSideNarrowItsCapabilities) {
  const Question question = with_caps(FI_MSG | FI_TAGGED);
  question.hints->tx_attr->caps = FI_TAGGED;
  question.hints->rx_attr->caps = FI_MULTI_RECV;
  const Handle<fi_info> info = granted(question);
  EXPECT_EQ(info->tx_attr->caps, FI_TAGGED | FI_SEND);
  EXPECT_EQ(info->rx_attr->caps, FI_MSG | FI_TAGGED | FI_RECV | FI_MULTI_RECV);
  EXPECT_NE(info->caps & FI_MULTI_RECV, 0U);
}

TEST(Answers, NeverMixOldAndNewRegistrationModes) {
  const struct {
    std::uint32_t version;
    int asked;
    int given;
  } cases[] = {
      {FI_VERSION(1, 0), FI_MR_UNSPEC, FI_MR_SCALABLE},
      {FI_VERSION(1, 4), FI_MR_UNSPEC, FI_MR_SCALABLE},
      {FI_VERSION(1, 4), FI_MR_BASIC, FI_MR_BASIC},
      {FI_VERSION(1, 4), FI_MR_SCALABLE, FI_MR_SCALABLE},
      {FI_VERSION(1, 5), 0, 0},
      {FI_VERSION(1, 5), FI_MR_BASIC, FI_MR_BASIC},
      {FI_VERSION(1, 5), FI_MR_SCALABLE, FI_MR_SCALABLE},
      {fi_version(), FI_MR_PROV_KEY | FI_MR_LOCAL, FI_MR_PROV_KEY},
      {fi_version(), ~(FI_MR_BASIC | FI_MR_SCALABLE), kBasicBits},
      {0, 0, 0},
  };
  for (const auto& one : cases) {
    Question question;
    question.version = one.version;
    question.hints->domain_attr->mr_mode = one.asked;
    const Domain domain(granted(question));
    EXPECT_EQ(domain.info->domain_attr->mr_mode, one.given) << one.version << " " << one.asked;
  }
}

TEST(Answers, KeepTheCallersTagFieldsAndUseAllBits) {
  const Question question;
  EXPECT_EQ(granted(question)->ep_attr->mem_tag_format, 0xaaaaaaaaaaaaaaaaU);
  question.hints->ep_attr->mem_tag_format = 0x30ff00;
  EXPECT_EQ(granted(question)->ep_attr->mem_tag_format, 0xfffffffffff0ff00U);
}

TEST(Answers, GiveAutomaticProgressWhenTheSiteSetsIt) {
  const Question question;
  question.hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  const ScopedSetting progress("PROGRESS", " Auto ");
  EXPECT_EQ(granted(question)->domain_attr->data_progress, FI_PROGRESS_AUTO);
}

TEST(Answers, TakeHintsWithoutAttributeStructs) {
  fi_info bare{.caps = FI_TAGGED};
  const Domain domain(get_info(&bare));
  EXPECT_EQ(domain.info->caps, FI_TAGGED | FI_SEND | FI_RECV | kReach);
  EXPECT_NE(domain.open_endpoint(), nullptr);
}

TEST(Answers, EchoTheAddressesThatNodeAndServiceDoNotReplace) {
  const Buffer source = Node().name();
  const Buffer destination = Node().name();
  const auto copy = [](const Buffer& name) {
    return std::memcpy(malloc(name.size()), name.data(), name.size());
  };
  const auto bytes = [](const void* address, std::size_t size) {
    return Buffer(static_cast<const std::uint8_t*>(address),
                  static_cast<const std::uint8_t*>(address) + size);
  };
  Question question;
  question.hints->src_addr = copy(source);
  question.hints->dest_addr = copy(destination);
  question.hints->src_addrlen = question.hints->dest_addrlen = source.size();

  Handle<fi_info> info = granted(question);
  EXPECT_EQ(bytes(info->src_addr, info->src_addrlen), source);
  EXPECT_EQ(bytes(info->dest_addr, info->dest_addrlen), destination);

  question.node = "127.0.0.1";
  question.service = "9228";
  info = granted(question);
  EXPECT_EQ(bytes(info->src_addr, info->src_addrlen), source);
  EXPECT_EQ(info->dest_addr, nullptr);

  question.flags = FI_SOURCE;
  info = granted(question);
  EXPECT_EQ(info->src_addrlen, source.size());
  EXPECT_NE(bytes(info->src_addr, info->src_addrlen), source);
  EXPECT_EQ(bytes(info->dest_addr, info->dest_addrlen), destination);
}

TEST(Answers, MeetRandomHintsAndComeBackUnchangedWhenFedBack) {
  std::mt19937_64 random(1);
  const Handle<fi_info> most = granted(without_hints(kApiVersion));
  const auto up_to = [&](std::uint64_t limit) { return random() % (limit + 1); };
  for (int round = 0; round < 100; ++round) {
    Question question = with_caps(FI_MSG | FI_RMA | FI_REMOTE_WRITE | (random() & most->caps));
    fi_info& hints = *question.hints;
    hints.mode = random();
    hints.tx_attr->op_flags = random() & (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
                                          FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE);
    hints.rx_attr->op_flags = random() & (FI_COMPLETION | FI_MULTI_RECV);
    hints.tx_attr->msg_order = random() & most->tx_attr->msg_order;
    hints.tx_attr->size = up_to(65536);
    hints.rx_attr->size = up_to(1 << 22);
    hints.domain_attr->cq_cnt = up_to(65536);
    hints.domain_attr->threading = static_cast<fi_threading>(1 + up_to(4));
    hints.domain_attr->data_progress = static_cast<fi_progress>(1 + up_to(1));
    hints.domain_attr->av_type = static_cast<fi_av_type>(1 + up_to(1));
    hints.domain_attr->mr_mode = static_cast<int>(up_to(1023) << 2);

    Handle<fi_info> info = granted(question);
    ASSERT_EQ(info->caps & hints.caps, hints.caps);
    ASSERT_EQ(info->mode, 0U);
    ASSERT_EQ(info->tx_attr->op_flags, hints.tx_attr->op_flags);
    ASSERT_EQ(info->rx_attr->op_flags, hints.rx_attr->op_flags);
    ASSERT_GE(info->tx_attr->size, hints.tx_attr->size);
    ASSERT_GE(info->rx_attr->size, hints.rx_attr->size);
    ASSERT_GE(info->domain_attr->cq_cnt, hints.domain_attr->cq_cnt);
    ASSERT_EQ(info->domain_attr->threading, hints.domain_attr->threading);
    ASSERT_EQ(info->domain_attr->data_progress, hints.domain_attr->data_progress);
    ASSERT_EQ(info->domain_attr->av_type, hints.domain_attr->av_type);
    ASSERT_EQ(info->domain_attr->mr_mode, hints.domain_attr->mr_mode & kBasicBits);

    question.hints = std::move(info);
    const Domain domain(granted(question));
    ASSERT_EQ(printed(*domain.info), printed(*question.hints));
  }
}

}  // namespace
}  // namespace weft::test
