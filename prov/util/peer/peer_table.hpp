#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "peer/address_vector.hpp"

namespace weft {

struct Connection;

/// Small while there is none, because every peer and connection has one.
class Failure {
 public:
  explicit Failure(int code = 0) noexcept : error(code) {}

  /// Keeps the code alone if there is no memory for the text.
  void set(int code, std::string_view text) noexcept;
  [[nodiscard]] std::string_view cause() const noexcept { return cause_ ? *cause_ : std::string_view(); }

  /// A positive FI_* value, or 0.
  int error;

 private:
  std::unique_ptr<std::string> cause_;
};

/// What one endpoint knows of another.
struct Peer {
  /// `outgoing`, while a frame may go straight out: it is ready, and nothing waits before it.
  Connection* clear = nullptr;
  /// The one connection that carries our requests, which keeps them in order. Frames may arrive on others.
  Connection* outgoing = nullptr;
  /// Its index in the address vector, once known.
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  Address address;

  /// Why its last connection ended.
  Failure failure;
  /// Something that was reported as sent may be lost, so nothing more may follow it.
  bool refuses_sends = false;
  /// Messages went on a connection that broke. Its link had them all, but it may have dropped some.
  bool resumes = false;
  /// We gave a connection up, and with it any frames that we had not taken.
  bool dropped_frames = false;
  /// No more can come from it, so a receive directed at it fails.
  bool dead = false;
  /// It closed in order. Receives directed at it stay posted, as programs expect at shutdown.
  bool left = false;
  /// A receive is directed at it, and we have no connection that would tell of its death.
  bool awaited = false;
  /// Its connections have ended, and the receives directed at it have yet to be failed.
  bool mourned = false;

  std::uint32_t open_connections = 0;
  /// One for each route and connection that points here, and one each for `mourned` and `dropped_frames`.
  std::uint32_t references = 0;
};

/// One endpoint's peers, by id and by index in the address vector.
class PeerTable {
 public:
  void bind(AddressVector& addresses) noexcept { addresses_ = &addresses; }

  /// Null unless at() has been called for this index.
  [[nodiscard]] Peer* cached(fi_addr_t index) const noexcept {
    return index < route_count_ ? routes_[index] : nullptr;
  }
  /// Throws if the index is not in the address vector.
  [[nodiscard]] Peer& at(fi_addr_t index);
  [[nodiscard]] Peer* find(EndpointId id) noexcept;

  /// Finds or adds the peer, and takes a reference.
  [[nodiscard]] Peer& acquire(const Address& address);
  void release(Peer& peer) noexcept;

  /// Looks the index up again if the peer had none.
  fi_addr_t index_of(Peer& peer) const noexcept {
    if (peer.index == FI_ADDR_NOTAVAIL) peer.index = addresses_->index_of(peer.address.id);
    return peer.index;
  }
  void forget(fi_addr_t index, EndpointId id) noexcept;

  /// `visit` may release the peer that it is given.
  template <typename Visit>
  void for_each(Visit visit) {
    for (auto next = peers_.begin(); next != peers_.end();) visit((next++)->second);
  }

 private:
  std::vector<Peer*> routes_;
  /// routes_.size(), which takes more instructions.
  std::size_t route_count_ = 0;
  std::unordered_map<EndpointId, Peer> peers_;
  AddressVector* addresses_ = nullptr;
};

}  // namespace weft
