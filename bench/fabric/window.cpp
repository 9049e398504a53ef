#include "fabric/window.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <cstring>

namespace weft::bench {

FabricWindow::FabricWindow(Session& session, Endpoint& endpoint, Buffer& buffer, std::size_t region_size,
                           std::size_t regions)
    : endpoint_(endpoint),
      local_(buffer.data()),
      region_size_(region_size),
      parts_(static_cast<std::uint32_t>(buffer.size() / region_size)) {
  std::vector<Remote> exposed;
  if (session.leads()) {
    register_region(local_, buffer.size());
  } else {
    for (std::size_t i = 0; i < regions; ++i) exposed.push_back(register_region(start_of(i), region_size_));
  }
  descriptor_ = fi_mr_desc(regions_.front().get());
  const std::string told =
      session.exchange({reinterpret_cast<char*>(exposed.data()), exposed.size() * sizeof(Remote)});
  remote_.resize(regions);
  std::memcpy(remote_.data(), told.data(), std::min(told.size(), regions * sizeof(Remote)));
}

FabricWindow::Remote FabricWindow::register_region(std::byte* start, std::size_t size) {
  const Domain& domain = endpoint_.domain();
  const int mode = domain.info->domain_attr->mr_mode;
  const auto open = [&](fid_mr** out) {
    constexpr std::uint64_t kAccess = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    return fi_mr_reg(domain.domain.get(), start, size, kAccess, 0, regions_.size() + 1, 0, out, nullptr);
  };
  fid_mr* const region = regions_.emplace_back(open_handle<fid_mr>("fi_mr_reg", open)).get();
  if (mode & FI_MR_ENDPOINT) {
    check(fi_mr_bind(region, &endpoint_.get()->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(region), "fi_mr_enable");
  }
  return {mode & FI_MR_VIRT_ADDR ? reinterpret_cast<std::uintptr_t>(start) : 0, fi_mr_key(region)};
}

void FabricWindow::read(std::size_t region) {
  endpoint_.perform("fi_read", [&](void* context) {
    return fi_read(endpoint_.get(), start_of(region), region_size_, descriptor_, endpoint_.first_peer(),
                   remote_[region].address, remote_[region].key, context);
  });
}

void FabricWindow::write(std::size_t region) {
  const iovec source{start_of(region), region_size_};
  const fi_rma_iov target{remote_[region].address, region_size_, remote_[region].key};
  endpoint_.perform("fi_writemsg", [&](void* context) {
    const fi_msg_rma message{&source, &descriptor_, 1, endpoint_.first_peer(), &target, 1, context};
    return fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  });
}

void FabricWindow::fetch_add() {
  static constexpr std::uint64_t kOne = 1;
  endpoint_.perform("fi_fetch_atomic", [&](void* context) {
    return fi_fetch_atomic(endpoint_.get(), &kOne, 1, nullptr, local_, descriptor_, endpoint_.first_peer(),
                           remote_[0].address, remote_[0].key, FI_UINT64, FI_SUM, context);
  });
}

}  // namespace weft::bench
