#include "choice.hpp"

#include <netinet/in.h>
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/identity.hpp"
#include "base/process.hpp"
#include "base/stand_in.hpp"
#include "base/text.hpp"
#include "wire.hpp"

namespace weft::core {
namespace {

/// The flag with which libfabric's own layered providers leave each other out of fi_getinfo's answer.
constexpr std::uint64_t kUnlayeredOnly = std::uint64_t{1} << 59;

/// Up to here, copying a message twice costs less than the two more trips of a rendezvous over TCP.
constexpr std::size_t kTcpEagerLimit = std::size_t{128} << 10;
/// Each message over TCP costs a system call, so they are large: three of the largest frames, or six of half
/// that size. Elsewhere buffers may be pinned, and ofi_rxm sends up to 16 KiB in one piece.
constexpr std::size_t kTcpCapacity = 3 * kTcpEagerLimit + 6 * wire::kFrameOverhead;
constexpr std::size_t kUsualCapacity = std::size_t{16} << 10;
constexpr std::size_t kLeastCapacity = kLeastMaxBody + wire::kFrameOverhead;
constexpr std::size_t kLargestTransfer = std::size_t{1} << 30;
/// ofi_rxm closes a connection, then takes its last completions and posts their buffers to it again, which
/// crashes. It posts to a shared queue instead if it has one. It makes buffers by the 1024; some stay spare.
constexpr std::size_t kSharedReceives = 896;
constexpr std::uint64_t kReadCaps = FI_RMA | FI_READ | FI_REMOTE_READ;

Info query(const std::string& provider, std::uint64_t flags) {
  const Info hints(fi_allocinfo());
  if (!hints || (hints->fabric_attr->prov_name = strdup(provider.c_str())) == nullptr) throw std::bad_alloc();
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

  for (const std::uint64_t more : {kReadCaps, std::uint64_t{0}}) {
    hints->caps = FI_MSG | FI_SEND | FI_RECV | more;
    fi_info* found = nullptr;
    if (fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, flags, hints.get(), &found) == 0) {
      return Info(found);
    }
  }
  return nullptr;
}

bool names_layer(const std::string& provider, const char* layer) {
  return strcasestr(text(";{};", provider).c_str(), text(";{};", layer).c_str()) != nullptr;
}

Info find_provider() {
  const std::optional<std::string> named = kProviderSetting.text();
  if (named && (names_layer(*named, identity.provider.name) || named->starts_with('^'))) {
    kProviderSetting.reject(text("the name of a provider other than {}", identity.provider.name));
  }
  const std::string provider = named.value_or("tcp");
  constexpr std::uint64_t kUnlayered = kUnlayeredOnly | StandIn::kHiddenToo;

  Info found = provider.find(';') == std::string::npos ? query(provider, kUnlayered) : nullptr;
  // In libfabric 1.17, what became tcp's FI_EP_RDM is the provider net. ofi_rxm, the other way to get one,
  // fills 64 MiB of buffers for each endpoint.
  if (!found && !named) found = query("net", kUnlayered);
  if (!found) found = query(provider, StandIn::kHiddenToo);
  if (!found) {
    refuse(FI_ENODATA, "provider '{}' ({}) offers no reliable, ordered messages on FI_EP_RDM here", provider,
           kProviderSetting.variable());
  }
  return found;
}

/// Lower is likelier to reach other hosts. The provider's own order, fastest first, breaks ties.
int rank(const fi_info& info) {
  const std::string_view name = info.domain_attr->name;
  const auto* const address = static_cast<const sockaddr_in6*>(info.src_addr);
  const bool ipv6 = info.addr_format == FI_SOCKADDR_IN6 && address != nullptr;
  // A link-local address holds an interface number, which means nothing on another host.
  if (ipv6 && IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr)) return 6;
  // Bridges for containers and guests have the same address on every host.
  const bool bridge = name.starts_with("docker") || name.starts_with("virbr") || name.starts_with("podman");
  return (name == "lo" ? 4 : bridge ? 2 : 0) + (ipv6 ? 1 : 0);
}

const fi_info& find_interface(const fi_info& offers) {
  const std::optional<std::string> wanted = kInterfaceSetting.text();
  const fi_info* best = nullptr;
  std::set<std::string_view> names;
  for (const fi_info* offer = &offers; offer != nullptr; offer = offer->next) {
    names.insert(offer->domain_attr->name);
    if (wanted && *wanted != offer->domain_attr->name) continue;
    if (best == nullptr || rank(*offer) < rank(*best)) best = offer;
  }
  if (best == nullptr) {
    std::string list;
    for (const std::string_view name : names) list += text(" {}", name);
    kInterfaceSetting.reject(text("one that provider {} offers:{}", offers.fabric_attr->prov_name, list));
  }
  return *best;
}

/// Reads need keys that a stranger cannot guess, or a network that strangers are not on. They also need
/// registrations that outlive the endpoint that serves them.
bool can_read(const Choice& choice) {
  // In libfabric 1.17 this pair crashes when a connection ends in the middle of a read.
  if (choice.over_tcp && choice.layered()) return false;
  if ((choice.info->caps & kReadCaps) != kReadCaps || choice.demands(FI_MR_ENDPOINT)) return false;
  return choice.on_adapter ||
         (!choice.demands(FI_MR_PROV_KEY) && choice.info->domain_attr->mr_key_size >= sizeof(std::uint64_t));
}

/// Makes the upper of two providers layer over us instead.
void stand_in_below(Choice& choice) {
  const std::size_t split = choice.provider.rfind(';');
  choice.hidden = choice.provider.substr(0, split);
  char* const name = strdup((identity.provider.name + choice.provider.substr(split)).c_str());
  if (name == nullptr) throw std::bad_alloc();
  std::free(std::exchange(choice.info->fabric_attr->prov_name, name));
}

/// librdmacm opens each device once and keeps it, so a fork child gets its parent's, on which it cannot send.
void refuse_inherited_devices(const std::string& provider) {
  static constinit std::optional<std::uint32_t> opened_in;
  const std::lock_guard guard(process_lock());
  if (!opened_in) opened_in = fork_generation();
  if (*opened_in != fork_generation()) {
    refuse(FI_ENODATA, "provider {} was used before this process was forked, and works again only after exec",
           provider);
  }
}

}  // namespace

void check_name_size(const std::string& provider, std::size_t size) {
  if (size > sizeof(Name)) {
    refuse(FI_ENODATA, "provider {} has addresses of {} bytes, but only {} fit in one of ours", provider,
           size, sizeof(Name));
  }
}

Choice choose() {
  Choice choice{.info = Info(fi_dupinfo(&find_interface(*find_provider())))};
  if (!choice.info) throw std::bad_alloc();
  const fi_info& info = *choice.info;
  choice.provider = info.fabric_attr->prov_name;
  check_name_size(choice.provider, info.src_addrlen);

  choice.over_tcp = names_layer(choice.provider, "tcp") || names_layer(choice.provider, "net");
  choice.on_adapter = info.nic != nullptr && choice.demands(FI_MR_PROV_KEY);
  choice.prefix = (info.mode & FI_MSG_PREFIX) != 0 ? info.ep_attr->msg_prefix_size : 0;

  const std::size_t largest = info.ep_attr->max_msg_size;
  if (largest < kLeastCapacity + choice.prefix) {
    refuse(FI_ENODATA, "provider {} carries messages of {} bytes, but we need {}", choice.provider, largest,
           kLeastCapacity + choice.prefix);
  }
  if (names_layer(choice.provider, "verbs")) {
    refuse_inherited_devices(choice.provider);
    if (names_layer(choice.provider, "ofi_rxm")) choice.shared_receives = kSharedReceives;
  }
  if (choice.shared_receives != 0 || (choice.layered() && !query(choice.provider, 0))) stand_in_below(choice);
  choice.capacity = std::min(choice.plain_tcp() ? kTcpCapacity : kUsualCapacity, largest - choice.prefix);
  choice.max_body = std::min(choice.capacity - wire::kFrameOverhead, kTcpEagerLimit);

  if (can_read(choice)) {
    choice.traits = {.level = Level::bulk,
                     .eager_limit = choice.over_tcp ? kTcpEagerLimit : kUsualCapacity,
                     .max_transfer = std::min(largest, kLargestTransfer)};
  }
  return choice;
}

}  // namespace weft::core
