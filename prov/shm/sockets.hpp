// The link's abstract unix sockets. None blocks, and none has a name in any file system.
#pragma once

#include <sys/types.h>

#include "base/descriptor.hpp"
#include "wire.hpp"

namespace weft::shm {

/// For LocalAddress::host.
std::uint64_t host_hint();

/// A connection between two processes, or why there is none.
struct Call {
  enum class Outcome : std::uint8_t {
    connected,
    /// Nobody listens, or nobody is calling.
    nobody,
    /// Another user, or not a Weft process.
    stranger,
    /// Something is in short supply, or the other process is calling us. Try again.
    later,
  };

  Outcome outcome = Outcome::later;
  Descriptor socket;
  ProcessId process = 0;
  /// Zero if the process is outside our PID namespace.
  pid_t pid = 0;
};

Descriptor listen_as(ProcessId self);
Call accept_call(const Descriptor& listener, ProcessId self) noexcept;
/// The calling socket takes a name made of both ids. That tells the other side who calls, and since a name
/// can be taken only once, two processes that call each other get one connection.
Call call(ProcessId self, ProcessId other) noexcept;

/// Returns 0 or an errno value. `attachment` may be null.
int send_message(const Descriptor& socket, const Message& message, const Descriptor* attachment) noexcept;

struct Arrival {
  enum class Outcome : std::uint8_t { message, malformed, nothing, hung_up, later };

  Outcome outcome = Outcome::later;
  Message message;
  Descriptor attachment;
};

/// Leaves the message in the socket. Reading it with no descriptor to spare would lose its attachment.
Arrival peek_message(const Descriptor& socket) noexcept;
void drop_message(const Descriptor& socket) noexcept;

Descriptor datagram_socket();
/// Makes the WakeSocket called `id` readable. Returns false if that has to be done another way: `sender`
/// can have only a few hundred datagrams unread.
bool send_wake_up(const Descriptor& sender, std::uint64_t id) noexcept;

/// An endpoint's wait descriptor. Peers reach it by name, so they hold no descriptor for it.
class WakeSocket {
 public:
  WakeSocket();

  /// Cannot fail for long: the socket sends only to itself, so if it is full it is readable.
  void raise() const noexcept { send_wake_up(socket_, id_); }
  void clear() const noexcept;

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
  /// Not the EndpointId, because every user can list socket names.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }

 private:
  Descriptor socket_;
  std::uint64_t id_;
};

}  // namespace weft::shm
