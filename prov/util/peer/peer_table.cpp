#include "peer/peer_table.hpp"

#include <utility>

namespace weft {

void Failure::set(int code, std::string_view text) noexcept {
  error = code;
  try {
    cause_ = text.empty() ? nullptr : std::make_unique<std::string>(text);
  } catch (const std::bad_alloc&) {
    cause_.reset();
  }
}

Peer& PeerTable::at(fi_addr_t index) {
  if (Peer* const peer = cached(index)) return *peer;
  const Address address = addresses_->at(index);
  if (index >= routes_.size()) routes_.resize(index + 1);
  route_count_ = routes_.size();
  Peer& peer = acquire(address);
  routes_[index] = &peer;
  index_of(peer);
  return peer;
}

Peer* PeerTable::find(EndpointId id) noexcept {
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : &found->second;
}

Peer& PeerTable::acquire(const Address& address) {
  Peer& peer = peers_[address.id];
  if (peer.references++ == 0) peer.address = address;
  return peer;
}

void PeerTable::release(Peer& peer) noexcept {
  if (--peer.references == 0) peers_.erase(EndpointId{peer.address.id});
}

void PeerTable::forget(fi_addr_t index, EndpointId id) noexcept {
  if (Peer* const peer = find(id); peer != nullptr && peer->index == index) peer->index = FI_ADDR_NOTAVAIL;
  if (cached(index) != nullptr) release(*std::exchange(routes_[index], nullptr));
}

}  // namespace weft
