// Random calls of the libfabric API, each made known to the checker.
#pragma once

#include "checker.hpp"
#include "world.hpp"

namespace weft::sim {

/// Every node's one region has this key, and every address vector has node n at index n.
inline constexpr std::uint64_t kKey = 7;

class Traffic {
 public:
  /// Runs a libfabric call on the node's endpoint, and returns its result.
  using Enter = std::function<ssize_t(int node, const std::function<ssize_t(fid_ep*)>&)>;

  Traffic(Random& random, Checker& checker, Enter enter, std::size_t largest)
      : random_(random), checker_(checker), enter_(std::move(enter)), largest_(largest) {}

  void send(int node, int peer);
  void inject(int node, int peer);
  void receive(int node, int peer);
  /// Takes any message whole.
  Call& receive_any(int node, bool tagged);
  void peek(int node, int peer);
  /// Receives or discards the message that a peek has claimed, if `call` is such a peek.
  void redeem(Call& call);
  /// Writes, reads, or adds atomically.
  void access(int node, int peer);

 private:
  std::size_t some_size(std::size_t most);
  std::uint64_t some_flags(std::size_t size);
  Call message(Call::Kind kind, int node, int peer, std::size_t most);
  ssize_t issue(Call& call);
  Call& post(Call call);

  Random& random_;
  Checker& checker_;
  const Enter enter_;
  const std::size_t largest_;
  std::array<std::size_t, kMostNodes> used_places_{};
};

}  // namespace weft::sim
