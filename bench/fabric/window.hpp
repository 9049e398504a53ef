#pragma once

#include <vector>

#include "fabric/endpoint.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// Registered memory for one-sided cases, in whichever mr_mode the provider asked for.
class FabricWindow {
 public:
  FabricWindow(Session& session, Endpoint& endpoint, Buffer& buffer, std::size_t regions);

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

  Remote register_region(std::byte* start, std::size_t size);

  Endpoint& endpoint_;
  std::byte* local_;
  std::size_t region_size_;
  std::vector<Handle<fid_mr>> regions_;
  std::vector<Remote> remote_;
  void* descriptor_;
};

}  // namespace weft::bench
