// The framework's side of a link, for tests of the link alone.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <utility>

#include "fi/link.hpp"

namespace weft::test {

/// Ends the process unless `condition` holds. For callbacks and fuzz targets, which cannot throw.
inline void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::abort();
}

/// What a link has said of one channel.
struct ChannelRecord {
  [[nodiscard]] bool closed() const { return channel == nullptr; }

  Channel* channel = nullptr;
  Address peer;
  bool ready = false;
  bool accepted = false;
  int error = 0;
  std::string cause;
  bool can_reconnect = false;
};

/// Keeps a Contact, which extends ChannelRecord, for each channel. A call that breaks the link contract ends
/// the process. Frames and transfers are left to the derived class.
template <typename Contact>
class RecordingHost : protected LinkHost {
 public:
  Contact& connect(const Address& peer) { return add(link->connect(peer), peer); }

  std::deque<Contact> contacts;
  /// Runs inside on_frame.
  std::function<void(Contact&)> on_each_frame;
  Address address;
  std::unique_ptr<Link> link;

 protected:
  enum class Event : char { accepted = 'a', ready = 'r', closed = 'c' };

  ~RecordingHost() = default;

  void open(const LinkType& type, EndpointId id, Control& control, std::chrono::milliseconds peer_timeout) {
    const bool local = type.reach == Reach::local;
    address.id = id;
    (local ? address.local_code : address.network_code) = type.code;
    link = type.open({*this, control, peer_timeout});
    link->write_address(local ? std::span<std::byte>(address.local) : address.network);
    address.seal();
    link->start(address);
  }

  static Contact& contact_of(Channel& channel) {
    require(channel.owner != nullptr, "a call is for a channel that the host knows");
    auto& contact = *static_cast<Contact*>(channel.owner);
    require(contact.channel == &channel, "no call comes after on_closed");
    return contact;
  }

  virtual void on_recorded(Event event, const Contact& contact) noexcept = 0;

 private:
  Contact& add(Channel& channel, const Address& peer) {
    require(channel.owner == nullptr, "a new channel is new");
    Contact& contact = contacts.emplace_back();
    contact.channel = &channel;
    contact.peer = peer;
    channel.owner = &contact;
    return contact;
  }

  void on_accepted(Channel& channel, const Address& peer) noexcept final {
    require(peer.valid(), "an accepted peer has a valid address");
    Contact& contact = add(channel, peer);
    contact.ready = contact.accepted = true;
    on_recorded(Event::accepted, contact);
  }

  void on_ready(Channel& channel) noexcept final {
    Contact& contact = contact_of(channel);
    require(!std::exchange(contact.ready, true), "a channel gets ready once");
    on_recorded(Event::ready, contact);
  }

  void on_closed(Channel& channel, const Closure& closure) noexcept final {
    Contact& contact = contact_of(channel);
    require(closure.error > 0 && !closure.cause.empty(), "a closure has an error and a cause");
    contact.channel = nullptr;
    contact.error = closure.error;
    contact.cause = closure.cause;
    contact.can_reconnect = closure.can_reconnect;
    on_recorded(Event::closed, contact);
  }
};

}  // namespace weft::test
