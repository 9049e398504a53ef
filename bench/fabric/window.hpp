#pragma once

#include <vector>

#include "fabric/endpoint.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// Registered memory for one-sided cases, in whichever mr_mode the provider asked for.
class FabricWindow {
 public:
  FabricWindow(Session& session, Endpoint& endpoint, Buffer& buffer, std::size_t region_size,
               std::size_t regions);

  /// Fetches our note of its key.
  void expect(std::size_t region) const { __builtin_prefetch(&remote_[region]); }

  void read(std::size_t region);
  /// Returns when the data is visible at the target.
  void write(std::size_t region);
  void fetch_add();
  void close() { regions_.clear(); }

 private:
  struct Remote {
    std::uint64_t address;
    std::uint64_t key;
  };

  [[nodiscard]] std::byte* start_of(std::size_t region) const {
    return local_ + static_cast<std::uint32_t>(region) % parts_ * region_size_;
  }
  Remote register_region(std::byte* start, std::size_t size);

  Endpoint& endpoint_;
  std::byte* local_;
  std::size_t region_size_;
  std::uint32_t parts_;
  std::vector<Handle<fid_mr>> regions_;
  std::vector<Remote> remote_;
  void* descriptor_;
};

}  // namespace weft::bench
