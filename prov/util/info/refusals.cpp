#include "info/refusals.hpp"

#include <strings.h>

#include <array>

#include "base/identity.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "info/offer.hpp"

namespace weft {
namespace {

/// FI_PROGRESS_CONTROL_UNIFIED, which libfabric 2 adds. It only promises us more than FI_PROGRESS_MANUAL.
constexpr std::uint32_t kLastProgressModel = 3;

template <typename Value>
std::string spelled(Value value, fi_type type) {
  std::array<char, 1024> buffer{};
  return fi_tostr_r(buffer.data(), buffer.size(), &value, type);
}

/// Bit by bit, because libfabric leaves out the bits that it has no name for.
std::string spelled_bits(std::uint64_t bits, fi_type type) {
  std::string names;
  for (std::uint64_t bit = 1; bit != 0; bit <<= 1) {
    if ((bits & bit) == 0) continue;
    const std::string name = spelled(bit, type);
    names += (names.empty() ? "" : "|") + (name.empty() ? text("{:#x}", bit) : name);
  }
  return names.empty() ? "none" : names;
}

std::string spelled_caps(std::uint64_t caps) { return spelled_bits(caps, FI_TYPE_CAPS); }

class Review {
 public:
  Review(std::uint32_t version, const Hints& hints) : version_(version), hints_(hints) {}

  std::vector<Refusal> run() && {
    capabilities();
    addresses();
    transmit();
    receive();
    endpoint();
    domain();
    registration();
    fabric();
    return std::move(refusals_);
  }

 private:
  void fail(const char* field, std::string wanted, std::string offered) {
    refusals_.push_back({field, std::move(wanted), std::move(offered)});
  }

  void at_most(const char* field, std::size_t wanted, std::size_t most) {
    if (wanted > most) fail(field, text("{}", wanted), text("{}", most));
  }

  void within(const char* field, std::uint64_t wanted, std::uint64_t offered, fi_type type) {
    if ((wanted & ~offered) != 0)
      fail(field, spelled_bits(wanted & ~offered, type), spelled_bits(offered, type));
  }

  template <typename Enum>
  void known(const char* field, const Enum& wanted, std::uint32_t last, const char* offered) {
    if (number_in(wanted) > last) fail(field, text("{}", number_in(wanted)), offered);
  }

  void our_name(const char* field, const char* wanted) {
    const char* const ours = identity.provider.name;
    if (wanted != nullptr && strcasecmp(wanted, ours) != 0) fail(field, wanted, ours);
  }

  void one_context(const char* field, std::size_t wanted) {
    if (wanted == FI_SHARED_CONTEXT) return fail(field, "FI_SHARED_CONTEXT", "1");
    at_most(field, wanted, 1);
  }

  void our_address(const char* field, const void* wanted, std::size_t size) {
    if (wanted == nullptr) return;
    Address address;
    if (size == sizeof address) std::memcpy(&address, wanted, sizeof address);
    if (address.valid()) return;
    fail(field, text("a foreign address of {} bytes", size),
         text("the {} bytes that fi_getname returns", sizeof address));
  }

  void capabilities() {
    within("caps", hints_.info.caps, kOfferedCaps, FI_TYPE_CAPS);
    const std::uint64_t caps = offer::caps_for(hints_.info.caps);
    const auto needs = [&](std::uint64_t dependents, std::uint64_t any_of) {
      if ((caps & dependents) == 0 || (caps & any_of) != 0) return;
      fail("caps", spelled_caps(caps & dependents), "only together with one of " + spelled_caps(any_of));
    };
    needs(offer::kMemoryDirections, offer::kMemoryKinds);
    needs(FI_RMA_EVENT, offer::kTargetDirections);
    needs(FI_SOURCE_ERR, FI_SOURCE);

    // Callers copy one set of capabilities to both sides, so the other side's bits are no error.
    const auto side = [&](const char* field, std::uint64_t wanted, std::uint64_t relevant) {
      const std::uint64_t ignored = kOfferedCaps & ~relevant;
      within(field, wanted & ~ignored, (caps | offer::kSecondaryCaps) & relevant, FI_TYPE_CAPS);
    };
    side("tx_attr->caps", hints_.tx.caps, offer::kTransmitCaps);
    side("rx_attr->caps", hints_.rx.caps, offer::kReceiveCaps);
    within("domain_attr->caps", hints_.domain.caps, offer::kDomainCaps, FI_TYPE_CAPS);
  }

  void addresses() {
    const fi_info& info = hints_.info;
    if (info.addr_format != FI_FORMAT_UNSPEC) {
      fail("addr_format", spelled(info.addr_format, FI_TYPE_ADDR_FORMAT), "FI_FORMAT_UNSPEC");
    }
    const bool any_source = info.src_addr != nullptr && info.src_addrlen == sizeof(Address) &&
                            std::memcmp(info.src_addr, &offer::kAnySource, sizeof(Address)) == 0;
    if (!any_source) our_address("src_addr", info.src_addr, info.src_addrlen);
    our_address("dest_addr", info.dest_addr, info.dest_addrlen);
  }

  void transmit() {
    const fi_tx_attr& tx = hints_.tx;
    within("tx_attr->op_flags", tx.op_flags, offer::kTransmitFlags, FI_TYPE_OP_FLAGS);
    within("tx_attr->msg_order", tx.msg_order, offer::kMessageOrder, FI_TYPE_MSG_ORDER);
    no_completion_order("tx_attr->comp_order", tx.comp_order);
    at_most("tx_attr->inject_size", tx.inject_size, limits::kInjectSize);
    at_most("tx_attr->size", tx.size, limits::kTransmitDepth);
    at_most("tx_attr->iov_limit", tx.iov_limit, limits::kPieces);
    at_most("tx_attr->rma_iov_limit", tx.rma_iov_limit, limits::kPieces);
  }

  void receive() {
    const fi_rx_attr& rx = hints_.rx;
    within("rx_attr->op_flags", rx.op_flags, offer::kReceiveFlags, FI_TYPE_OP_FLAGS);
    within("rx_attr->msg_order", rx.msg_order, offer::kMessageOrder, FI_TYPE_MSG_ORDER);
    no_completion_order("rx_attr->comp_order", rx.comp_order);
    at_most("rx_attr->size", rx.size, limits::kPostedReceives);
    at_most("rx_attr->iov_limit", rx.iov_limit, limits::kPieces);
  }

  void no_completion_order(const char* field, std::uint64_t wanted) {
    if (wanted != FI_ORDER_NONE) fail(field, text("{:#x}", wanted), "FI_ORDER_NONE");
  }

  void endpoint() {
    const fi_ep_attr& ep = hints_.ep;
    const std::uint32_t type = number_in(ep.type);
    if (type != FI_EP_UNSPEC && type != FI_EP_RDM) {
      fail("ep_attr->type", spelled(type, FI_TYPE_EP_TYPE), "FI_EP_RDM");
    }
    if (ep.protocol != FI_PROTO_UNSPEC && ep.protocol != offer::kProtocol) {
      fail("ep_attr->protocol", spelled(ep.protocol, FI_TYPE_PROTOCOL), text("{:#x}", offer::kProtocol));
    }
    at_most("ep_attr->protocol_version", ep.protocol_version, Address::kWireVersion);
    at_most("ep_attr->max_msg_size", ep.max_msg_size, limits::kMessageSize);
    at_most("ep_attr->max_order_raw_size", ep.max_order_raw_size, limits::kAtomicBytes);
    at_most("ep_attr->max_order_war_size", ep.max_order_war_size, limits::kAtomicBytes);
    at_most("ep_attr->max_order_waw_size", ep.max_order_waw_size, limits::kAtomicBytes);
    one_context("ep_attr->tx_ctx_cnt", ep.tx_ctx_cnt);
    one_context("ep_attr->rx_ctx_cnt", ep.rx_ctx_cnt);
    at_most("ep_attr->auth_key_size", ep.auth_key_size, 0);
  }

  void domain() {
    const fi_domain_attr& domain = hints_.domain;
    our_name("domain_attr->name", domain.name);
    known("domain_attr->threading", domain.threading, FI_THREAD_ENDPOINT, "any FI_THREAD_* level");
    known("domain_attr->control_progress", domain.control_progress, kLastProgressModel, "any FI_PROGRESS_*");
    known("domain_attr->data_progress", domain.data_progress, kLastProgressModel, "any FI_PROGRESS_*");
    known("domain_attr->resource_mgmt", domain.resource_mgmt, FI_RM_ENABLED, "any FI_RM_*");
    known("domain_attr->av_type", domain.av_type, FI_AV_TABLE, "FI_AV_MAP or FI_AV_TABLE");
    at_most("domain_attr->cq_data_size", domain.cq_data_size, offer::kCqDataSize);
    at_most("domain_attr->cq_cnt", domain.cq_cnt, offer::kMostObjects);
    at_most("domain_attr->ep_cnt", domain.ep_cnt, offer::kMostObjects);
    at_most("domain_attr->tx_ctx_cnt", domain.tx_ctx_cnt, offer::kMostObjects);
    at_most("domain_attr->rx_ctx_cnt", domain.rx_ctx_cnt, offer::kMostObjects);
    at_most("domain_attr->cntr_cnt", domain.cntr_cnt, offer::kMostObjects);
    at_most("domain_attr->max_ep_tx_ctx", domain.max_ep_tx_ctx, 1);
    at_most("domain_attr->max_ep_rx_ctx", domain.max_ep_rx_ctx, 1);
    at_most("domain_attr->max_ep_stx_ctx", domain.max_ep_stx_ctx, 0);
    at_most("domain_attr->max_ep_srx_ctx", domain.max_ep_srx_ctx, 0);
    at_most("domain_attr->auth_key_size", domain.auth_key_size, 0);
    at_most("domain_attr->max_err_data", domain.max_err_data, limits::kErrorData);
  }

  void registration() {
    const fi_domain_attr& domain = hints_.domain;
    at_most("domain_attr->mr_key_size", domain.mr_key_size, offer::kKeySize);
    at_most("domain_attr->mr_iov_limit", domain.mr_iov_limit, limits::kPieces);
    at_most("domain_attr->mr_cnt", domain.mr_cnt, limits::kRegions);

    const int mode = domain.mr_mode;
    if (mode == FI_MR_UNSPEC || mode == FI_MR_BASIC || mode == FI_MR_SCALABLE) return;
    if (offer::predates_mode_bits(version_)) {
      fail("domain_attr->mr_mode", text("{:#x}", static_cast<unsigned>(mode)),
           "FI_MR_BASIC or FI_MR_SCALABLE before API 1.5");
    } else if ((mode & (FI_MR_BASIC | FI_MR_SCALABLE)) != 0) {
      fail("domain_attr->mr_mode", text("{:#x}", static_cast<unsigned>(mode)),
           "FI_MR_BASIC alone, FI_MR_SCALABLE alone, or any of the other bits");
    }
  }

  void fabric() {
    our_name("fabric_attr->name", hints_.fabric.name);
    at_most("fabric_attr->prov_version", hints_.fabric.prov_version, identity.provider.version);
  }

  std::uint32_t version_;
  const Hints& hints_;
  std::vector<Refusal> refusals_;
};

}  // namespace

std::vector<Refusal> refusals_of(std::uint32_t version, const Hints& hints) {
  return Review(version, hints).run();
}

std::string describe(const std::vector<Refusal>& refusals) {
  std::string line;
  for (const Refusal& refusal : refusals) {
    line += text("{}{}: wanted {}, offered {}", line.empty() ? "" : "; ", refusal.field, refusal.wanted,
                 refusal.offered);
  }
  return line;
}

}  // namespace weft
