#include "info/negotiation.hpp"

#include <strings.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/identity.hpp"
#include "base/limits.hpp"
#include "base/reentry.hpp"
#include "base/settings.hpp"
#include "info/nic.hpp"
#include "info/offer.hpp"
#include "peer/link_choice.hpp"

namespace weft {
namespace {

/// Set by ofi_rxm and ofi_rxd when they look for a provider to layer over. No installed header names it.
constexpr std::uint64_t kFromUtilityProvider = std::uint64_t{1} << 59;

using OwnedInfo = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

/// From malloc, because fi_freeinfo frees it.
void* copy_of(const void* bytes, std::size_t size) {
  void* const copy = std::malloc(size);
  if (copy == nullptr) throw std::bad_alloc();
  return std::memcpy(copy, bytes, size);
}

char* copy_of(const char* name) { return static_cast<char*>(copy_of(name, std::strlen(name) + 1)); }

template <typename Enum>
Enum asked_or(Enum asked, Enum otherwise) {
  return asked != Enum{} ? asked : otherwise;
}

/// A side's own hint narrows the endpoint's capabilities.
std::uint64_t side_caps(std::uint64_t endpoint, std::uint64_t asked, std::uint64_t relevant) {
  if ((asked & ~offer::kSecondaryCaps) == 0) return endpoint & relevant;
  return endpoint & relevant & (offer::with_implied_directions(asked) | offer::kSecondaryCaps);
}

/// All 64 bits are matched under any mask, so the caller's fields stand, with the first widened to bit 63.
std::uint64_t tag_format(std::uint32_t version, std::uint64_t asked) {
  constexpr std::uint64_t kUnstructured = 0xaaaaaaaaaaaaaaaaU;
  // From API 2.0, small values name a layout, such as FI_TAG_MPI.
  constexpr std::uint64_t kNamedLayouts = 1 << 16;
  if (asked == 0) return kUnstructured;
  if (version >= FI_VERSION(2, 0) && asked < kNamedLayouts) return asked;
  return asked | ~(std::bit_floor(asked) - 1);
}

/// Intel MPI offers provider keys and virtual addresses, but given them it aims its atomics at key 0. These
/// two modes mark the MPICH family, unless the caller simply offers every mode, FI_MSG_PREFIX included.
int grantable_registration_modes(const Hints& hints) {
  const bool mpich = (hints.info.mode & (FI_ASYNC_IOV | FI_MSG_PREFIX)) == FI_ASYNC_IOV &&
                     (hints.domain.mode & FI_RESTRICTED_COMP) != 0;
  return mpich ? FI_MR_ALLOCATED : offer::kRegistrationModes;
}

int registration_mode(std::uint32_t version, const Hints& hints) {
  const int asked = hints.domain.mr_mode;
  if (asked == FI_MR_BASIC || asked == FI_MR_SCALABLE) return asked;
  return offer::predates_mode_bits(version) ? FI_MR_SCALABLE : asked & grantable_registration_modes(hints);
}

fi_tx_attr transmit_attributes(const fi_tx_attr& asked, std::uint64_t caps) {
  return {.caps = side_caps(caps, asked.caps, offer::kTransmitCaps),
          .op_flags = asked.op_flags,
          .msg_order = offer::kMessageOrder,
          .inject_size = limits::kInjectSize,
          .size = std::max(asked.size, limits::kUsualQueueSize),
          .iov_limit = limits::kPieces,
          .rma_iov_limit = limits::kPieces};
}

fi_rx_attr receive_attributes(const fi_rx_attr& asked, std::uint64_t caps) {
  return {.caps = side_caps(caps, asked.caps, offer::kReceiveCaps),
          .op_flags = asked.op_flags,
          .msg_order = offer::kMessageOrder,
          .total_buffered_recv = asked.total_buffered_recv,
          .size = std::max(asked.size, limits::kUsualQueueSize),
          .iov_limit = limits::kPieces};
}

fi_ep_attr endpoint_attributes(std::uint32_t version, const fi_ep_attr& asked) {
  return {.type = FI_EP_RDM,
          .protocol = offer::kProtocol,
          .protocol_version = Address::kWireVersion,
          .max_msg_size = limits::kMessageSize,
          .max_order_raw_size = limits::kAtomicBytes,
          .max_order_war_size = limits::kAtomicBytes,
          .max_order_waw_size = limits::kAtomicBytes,
          .mem_tag_format = tag_format(version, asked.mem_tag_format),
          .tx_ctx_cnt = 1,
          .rx_ctx_cnt = 1};
}

/// An open domain in the hints is not handed back: Open MPI would reuse one that has another mr_mode.
fi_domain_attr domain_attributes(std::uint32_t version, const Hints& hints) {
  const fi_domain_attr& asked = hints.domain;
  const auto objects = [](std::size_t count) { return std::max(count, offer::kUsualObjects); };
  return {.threading = asked_or(asked.threading, FI_THREAD_SAFE),
          .control_progress = asked_or(asked.control_progress, FI_PROGRESS_AUTO),
          .data_progress = wants_auto_progress(hints.info)
                               ? FI_PROGRESS_AUTO
                               : asked_or(asked.data_progress, FI_PROGRESS_MANUAL),
          .resource_mgmt = asked_or(asked.resource_mgmt, FI_RM_ENABLED),
          .av_type = asked_or(asked.av_type, FI_AV_TABLE),
          .mr_mode = registration_mode(version, hints),
          .mr_key_size = offer::kKeySize,
          .cq_data_size = offer::kCqDataSize,
          .cq_cnt = objects(asked.cq_cnt),
          .ep_cnt = objects(asked.ep_cnt),
          .tx_ctx_cnt = objects(asked.tx_ctx_cnt),
          .rx_ctx_cnt = objects(asked.rx_ctx_cnt),
          .max_ep_tx_ctx = 1,
          .max_ep_rx_ctx = 1,
          .cntr_cnt = objects(asked.cntr_cnt),
          .mr_iov_limit = limits::kPieces,
          .caps = offer::kDomainCaps,
          .max_err_data = limits::kErrorData,
          .mr_cnt = limits::kRegions};
}

OwnedInfo answer(std::uint32_t version, const Hints& hints, const LinkChoice& links) {
  OwnedInfo info(fi_allocinfo(), fi_freeinfo);
  if (!info) throw std::bad_alloc();

  info->caps = offer::caps_for(hints.info.caps) | ((hints.tx.caps | hints.rx.caps) & offer::kSecondaryCaps);
  *info->tx_attr = transmit_attributes(hints.tx, info->caps);
  *info->rx_attr = receive_attributes(hints.rx, info->caps);
  *info->ep_attr = endpoint_attributes(version, hints.ep);
  *info->domain_attr = domain_attributes(version, hints);
  info->domain_attr->name = copy_of(identity.provider.name);
  // prov_name stays null: libfabric takes a name there for a provider below us.
  info->fabric_attr->name = copy_of(identity.provider.name);

  const void* const source = hints.info.src_addr != nullptr ? hints.info.src_addr : &offer::kAnySource;
  info->src_addr = copy_of(source, sizeof(Address));
  info->src_addrlen = sizeof(Address);
  if (hints.info.dest_addr != nullptr) {
    info->dest_addr = copy_of(hints.info.dest_addr, sizeof(Address));
    info->dest_addrlen = sizeof(Address);
  }
  if (links.network.type != nullptr && !links.network.survey.device.empty()) {
    info->nic = make_nic(links.network.survey);
  }
  return info;
}

void require(std::uint32_t version, const Hints& hints, int code) {
  const std::vector<Refusal> refusals = refusals_of(version, hints);
  if (!refusals.empty()) throw Error(code, describe(refusals));
}

}  // namespace

fi_info* negotiate(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                   const fi_info* hints) {
  const Hints asked(hints, node, service, flags);
  const bool layering = (flags & kFromUtilityProvider) != 0 && number_in(asked.ep.type) != FI_EP_RDM;
  if (layering || ReentryGuard::held()) return nullptr;

  require(version, asked, FI_ENODATA);
  return answer(version, asked, choose_links()).release();
}

std::vector<Refusal> list_refusals(std::uint32_t version, const fi_info* hints) {
  return refusals_of(version, Hints(hints));
}

void check_info(std::uint32_t version, const fi_info& info) {
  Hints given(&info);
  // Callers narrow `caps` in an answer and leave each side's as it was. Only bits we lack are an error there.
  given.tx.caps &= ~kOfferedCaps;
  given.rx.caps &= ~kOfferedCaps;
  require(version, given, FI_EINVAL);
}

bool wants_auto_progress(const fi_info& info) {
  const std::string setting = settings::kProgress.text().value_or("manual");
  if (strcasecmp(setting.c_str(), "auto") == 0) return true;
  if (strcasecmp(setting.c_str(), "manual") != 0) settings::kProgress.reject("'auto' or 'manual'");
  return info.domain_attr != nullptr && number_in(info.domain_attr->data_progress) == FI_PROGRESS_AUTO;
}

}  // namespace weft
