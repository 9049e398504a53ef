#include "fabric/endpoint.hpp"

#include <rdma/fi_cm.h>

#include <cstring>

#include "worker/buffer.hpp"
#include "worker/protocol.hpp"

namespace weft::bench {

void check(ssize_t status, const char* call) {
  if (status >= 0) return;
  const std::string text = std::string(call) + ": " + fi_strerror(static_cast<int>(-status));
  if (status == -FI_ENODATA || status == -FI_ENOSYS || status == -FI_EOPNOTSUPP) throw Unsupported(text);
  throw std::runtime_error(text);
}

Domain::Domain(const std::string& provider, const Needs& wanted) : needs(wanted), info(nullptr, fi_freeinfo) {
  const decltype(info) hints(fi_allocinfo(), fi_freeinfo);
  require(hints != nullptr, "out of memory");
  hints->caps = FI_TAGGED | FI_DIRECTED_RECV | needs.extra_caps;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
  hints->domain_attr->threading = needs.threading;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  // No MPI offers FI_MR_LOCAL, so a provider that needs registered buffers has to register them itself.
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = strdup(provider.c_str());

  fi_info* found = nullptr;
  int status = -FI_ENODATA;
  for (const std::size_t data_size : {4, 0}) {
    hints->domain_attr->cq_data_size = data_size;
    if (status == -FI_ENODATA)
      status = fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found);
  }
  check(status, ("fi_getinfo for " + provider).c_str());
  info.reset(found);
  fabric = open_handle<fid_fabric>("fi_fabric",
                                   [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  domain = open_handle<fid_domain>("fi_domain",
                                   [&](auto out) { return fi_domain(fabric.get(), found, out, nullptr); });
}

Endpoint::Vector::Vector(const Endpoint& endpoint, const Pieces& parts) : pieces(parts) {
  const fi_info& info = *endpoint.domain().info;
  const std::size_t limit = std::min(info.tx_attr->iov_limit, info.rx_attr->iov_limit);
  if (limit < pieces.size()) throw Unsupported("iov_limit is " + std::to_string(limit));
}

Endpoint::Endpoint(const Domain& domain)
    : domain_(domain),
      inject_size_(domain.info->tx_attr->inject_size),
      has_data_(domain.info->domain_attr->cq_data_size >= 4) {
  fid_domain* const parent = domain.domain.get();
  fi_cq_attr queue_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = domain.needs.wait_object};
  fi_av_attr address_attr{.type = domain.info->domain_attr->av_type, .count = 256};
  queue_ = open_handle<fid_cq>("fi_cq_open",
                               [&](auto out) { return fi_cq_open(parent, &queue_attr, out, nullptr); });
  addresses_ = open_handle<fid_av>("fi_av_open",
                                   [&](auto out) { return fi_av_open(parent, &address_attr, out, nullptr); });
  endpoint_ = open_handle<fid_ep>(
      "fi_endpoint", [&](auto out) { return fi_endpoint(parent, domain.info.get(), out, nullptr); });
  check(fi_ep_bind(get(), &queue_->fid, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION), "fi_ep_bind");
  check(fi_ep_bind(get(), &addresses_->fid, 0), "fi_ep_bind");
  check(fi_enable(get()), "fi_enable");
}

std::string Endpoint::address() const {
  char name[256];
  std::size_t length = sizeof name;
  check(fi_getname(&get()->fid, name, &length), "fi_getname");
  return {name, length};
}

void Endpoint::add_peer(const std::string& address) {
  const int inserted = fi_av_insert(addresses_.get(), address.data(), 1, &peers_.emplace_back(), 0, nullptr);
  check(inserted, "fi_av_insert");
  require(inserted == 1, "fi_av_insert refused the peer's address");
}

void Endpoint::sleep_on(Request& request) {
  while (request.pending) {
    complete(completions(fi_cq_sread(queue_.get(), entries_.data(), entries_.size(), nullptr, -1)));
  }
}

void Endpoint::send(const Vector& vector, const Envelope& envelope) {
  const Pieces& pieces = vector.pieces;
  perform("fi_tsendv", [&](void* context) {
    return fi_tsendv(get(), pieces.data(), nullptr, pieces.size(), first_peer(), tag_of(envelope), context);
  });
}

void Endpoint::receive(const Vector& vector, const Envelope& envelope) {
  const Pieces& pieces = vector.pieces;
  perform("fi_trecvv", [&](void* context) {
    return fi_trecvv(get(), pieces.data(), nullptr, pieces.size(), first_peer(), tag_of(envelope),
                     mask_of(envelope), context);
  });
}

void Endpoint::check_queue(ssize_t status) {
  if (status != -FI_EAVAIL) return check(status, "reading the completion queue");
  // libfabric 2 has a longer entry than the header that this is built with.
  struct {
    fi_cq_err_entry entry;
    std::uint64_t newer_fields[4];
  } error{};
  check(fi_cq_readerr(queue_.get(), &error.entry, 0), "fi_cq_readerr");
  throw std::runtime_error(std::string("an operation completed in error: ") + fi_strerror(error.entry.err));
}

void Endpoint::recover(const char* call, ssize_t status, std::size_t attempts_left) {
  if (status != -FI_EAGAIN) check(status, call);
  if (attempts_left == 0) throw Unsupported(std::string(call) + ": the queue is full");
  progress();
}

}  // namespace weft::bench
