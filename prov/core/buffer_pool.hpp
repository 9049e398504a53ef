#pragma once

#include <rdma/fi_endpoint.h>

#include <array>

#include "item.hpp"

namespace weft::core {

/// Message buffers in three sizes, with the prefix and the registration that the provider demands.
class BufferPool {
 public:
  explicit BufferPool(Domain& domain) noexcept;

  /// The endpoint that uses the buffers. It must close before this is destroyed.
  void serve(fid_ep& endpoint) noexcept { endpoint_ = &endpoint; }

  /// Has room for a message of `size` bytes, which is at most the capacity. Throws.
  Buffer& take(std::size_t size);
  void give_back(Buffer& buffer) noexcept;
  /// Frees the buffers that nobody has needed since the last call.
  void trim() noexcept;

 private:
  struct Shelf {
    std::size_t room = 0;
    Items spares;
    std::size_t count = 0;
    /// The lowest `count` since trim().
    std::size_t unneeded = 0;
  };

  Shelf& shelf_for(std::size_t size) noexcept;
  Buffer& make(std::size_t room);

  Domain& domain_;
  fid_ep* endpoint_ = nullptr;
  std::list<Buffer> buffers_;
  std::array<Shelf, 3> shelves_;
};

}  // namespace weft::core
