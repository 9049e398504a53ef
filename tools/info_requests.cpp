#include "info_requests.hpp"

#include <rdma/fabric.h>
#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/text.hpp"
#include "info/offer.hpp"

namespace weft::info {
namespace {

constexpr int kClassicModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

fi_info& add(std::vector<Request>& requests, std::string label, std::uint32_t version, std::uint64_t caps) {
  fi_info& hints = *requests.emplace_back(Request{std::move(label), version, make_hints()}).hints;
  hints.caps = caps;
  hints.mode = FI_CONTEXT | FI_CONTEXT2;
  hints.ep_attr->type = FI_EP_RDM;
  return hints;
}

void add_matched(fi_info& hints, std::uint64_t order, fi_av_type addresses, int registration) {
  hints.tx_attr->op_flags = hints.rx_attr->op_flags = FI_COMPLETION;
  hints.tx_attr->msg_order = hints.rx_attr->msg_order = order;
  hints.domain_attr->threading = FI_THREAD_DOMAIN;
  hints.domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints.domain_attr->cq_data_size = 4;
  hints.domain_attr->av_type = addresses;
  hints.domain_attr->mr_mode = registration;
}

void add_one_sided(fi_info& hints, int registration) {
  hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints.tx_attr->iov_limit = hints.rx_attr->iov_limit = 1;
  hints.domain_attr->mr_mode = registration;
}

void add_open_mpi(std::vector<Request>& requests) {
  constexpr std::uint64_t kMatched = FI_TAGGED | FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
  constexpr std::uint32_t kFour = FI_VERSION(1, 5), kFive = FI_VERSION(1, 18);
  add_matched(add(requests, "Open MPI 4, messages", kFour, kMatched), FI_ORDER_SAS, FI_AV_MAP, 0);
  add_one_sided(add(requests, "Open MPI 4, one-sided", kFour, FI_RMA | FI_ATOMIC), kClassicModes);
  add_matched(add(requests, "Open MPI 5, messages from device memory", kFive, kMatched | FI_MSG | FI_HMEM),
              FI_ORDER_SAS, FI_AV_MAP, FI_MR_ALLOCATED | FI_MR_HMEM);
  requests.back().optional = true;
  add_matched(add(requests, "Open MPI 5, messages", kFive, kMatched | FI_MSG), FI_ORDER_SAS, FI_AV_MAP,
              FI_MR_ALLOCATED);
  fi_info& one_sided = add(requests, "Open MPI 5, one-sided", kFive, FI_RMA | FI_ATOMIC);
  add_one_sided(one_sided, kClassicModes | FI_MR_ENDPOINT);
  one_sided.tx_attr->op_flags |= FI_COMPLETION;
  one_sided.domain_attr->threading = FI_THREAD_DOMAIN;
}

/// MPICH and Intel MPI ask without hints first, and then for every capability of that answer.
fi_info& add_mpich(std::vector<Request>& requests, const char* label, std::uint32_t version,
                   int registration) {
  constexpr std::uint64_t kOrder =
      FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
  fi_info& hints = add(requests, label, version, offer::caps_for(0));
  add_matched(hints, kOrder, FI_AV_TABLE, registration);
  hints.mode |= FI_ASYNC_IOV | FI_RX_CQ_DATA;
  hints.tx_attr->op_flags |= FI_DELIVERY_COMPLETE;
  hints.domain_attr->mode = FI_RESTRICTED_COMP;
  hints.domain_attr->control_progress = hints.domain_attr->data_progress = FI_PROGRESS_MANUAL;
  return hints;
}

/// The names come from libfabric, so that they are exactly those that fi_info takes.
template <typename Value, typename Candidate>
Value named(const char* flag, const std::string& name, fi_type type, Candidate candidate) {
  std::string known;
  for (unsigned index = 0; index < 64; ++index) {
    const Value value = candidate(index);
    const std::string spelling = spell(&value, type);
    if (!spelling.starts_with("FI_")) continue;
    if (strcasecmp(spelling.c_str(), name.c_str()) == 0) return value;
    known += " " + spelling;
  }
  refuse(EINVAL, "{}: unknown name '{}'; libfabric knows{}", flag, name, known);
}

std::uint32_t named_number(const char* flag, const std::string& name, fi_type type) {
  return named<std::uint32_t>(flag, name, type, [](unsigned index) { return index; });
}

std::uint64_t named_bits(const char* flag, const std::string& names, fi_type type) {
  constexpr std::string_view kSeparators = "|, \t";
  std::uint64_t bits = 0;
  for (std::size_t start = 0, end = 0;
       (start = names.find_first_not_of(kSeparators, end)) != std::string::npos;) {
    end = names.find_first_of(kSeparators, start);
    bits |= named<std::uint64_t>(flag, names.substr(start, end - start), type,
                                 [](unsigned index) { return std::uint64_t{1} << index; });
  }
  return bits;
}

void apply(const HintFlags& flags, fi_info& hints) {
  hints.caps |= named_bits("--caps", flags.caps, FI_TYPE_CAPS);
  if (!flags.mode.empty()) hints.mode = named_bits("--mode", flags.mode, FI_TYPE_MODE);
  if (!flags.endpoint_type.empty())
    hints.ep_attr->type =
        static_cast<fi_ep_type>(named_number("--ep_type", flags.endpoint_type, FI_TYPE_EP_TYPE));
  if (!flags.address_format.empty())
    hints.addr_format = named_number("--addr_format", flags.address_format, FI_TYPE_ADDR_FORMAT);
  if (!flags.domain.empty()) hints.domain_attr->name = strdup(flags.domain.c_str());
  if (!flags.fabric.empty()) hints.fabric_attr->name = strdup(flags.fabric.c_str());
}

}  // namespace

std::vector<Request> make_requests(const HintFlags& flags) {
  std::vector<Request> requests;
  if (flags.program.empty())
    requests.push_back({"fi_getinfo", fi_version(), make_hints()});
  else if (flags.program == "openmpi")
    add_open_mpi(requests);
  else if (flags.program == "mpich")
    add_mpich(requests, "MPICH", FI_VERSION(1, 19), FI_MR_ENDPOINT).ep_attr->mem_tag_format =
        0x00c000007fffffff;
  else if (flags.program == "intel-mpi")
    add_mpich(requests, "Intel MPI", FI_VERSION(1, 5), kClassicModes).domain_attr->cq_data_size = 0;
  else
    refuse(EINVAL, "--as: unknown program '{}'; the programs are openmpi, mpich and intel-mpi",
           flags.program);
  for (Request& request : requests) apply(flags, *request.hints);
  return requests;
}

std::string spell(const void* value, fi_type type) {
  std::string buffer(std::size_t{1} << 14, '\0');
  return fi_tostr_r(buffer.data(), buffer.size(), value, type);
}

}  // namespace weft::info
