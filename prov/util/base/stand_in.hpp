// Lets a utility provider, such as ofi_rxm, open a provider that FI_PROVIDER hides.
#pragma once

#include <rdma/fabric.h>

#include <string>

namespace weft {

/// ofi_rxm looks for the provider below it again in fi_fabric, fi_domain and fi_endpoint, and there sees no
/// hidden one. So a link tells it to layer over us. While a StandIn exists, this thread's calls to our
/// getinfo and fabric entry points go to the hidden provider, whose objects ofi_rxm then uses directly.
class StandIn {
 public:
  /// The flag with which libfabric's own layered providers see hidden ones. No installed header names it.
  static constexpr std::uint64_t kHiddenToo = std::uint64_t{1} << 60;

  /// An empty name stands in for nobody. `hidden` must outlive this. Unless `shared_receives` is zero, the
  /// hidden provider is asked for a shared receive context of that size, which ofi_rxm then uses.
  explicit StandIn(const std::string& hidden, std::size_t shared_receives = 0) noexcept;
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn();

  [[nodiscard]] static bool active() noexcept;
  static int getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                     const fi_info* hints, fi_info** found) noexcept;
  static int fabric(const fi_fabric_attr& attributes, fid_fabric** opened, void* context) noexcept;

 private:
  const char* hidden_;
  std::size_t shared_receives_;
  const StandIn* outer_;
};

}  // namespace weft
