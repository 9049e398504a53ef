#include "sockets.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstring>

#include "base/hash.hpp"
#include "base/process.hpp"

namespace weft::shm {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

/// "@weft", then "-" and a number in hexadecimal for each id.
class Name {
 public:
  /// To be filled in by accept.
  Name() = default;
  Name(std::initializer_list<std::uint64_t> ids) {
    char* end = std::copy(kPrefix.begin(), kPrefix.end(), address_.sun_path);
    for (const std::uint64_t id : ids) {
      *end++ = '-';
      end = std::to_chars(end, end + 16, id, 16).ptr;
    }
    size = static_cast<socklen_t>(end - reinterpret_cast<char*>(&address_));
  }

  static Name of_pair(ProcessId one, ProcessId other) { return {std::min(one, other), std::max(one, other)}; }

  /// The process with which `self` makes up this pair's name, or 0.
  [[nodiscard]] ProcessId partner_of(ProcessId self) const {
    const char* const end = std::end(address_.sun_path);
    ProcessId low = 0;
    ProcessId high = 0;
    const char* const dash = std::from_chars(address_.sun_path + kPrefix.size() + 1, end, low, 16).ptr;
    if (dash != end) std::from_chars(dash + 1, end, high, 16);
    if (low == high || (low != self && high != self)) return 0;
    return low == self ? high : low;
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address_); }

  socklen_t size = sizeof(sockaddr_un);

 private:
  static constexpr std::string_view kPrefix{"\0weft", 5};
  sockaddr_un address_{.sun_family = AF_UNIX};
};

/// Takes a descriptor from `open` before another thread can fork: a child with a copy of a socket would hide
/// our death.
template <typename Open>
Descriptor own(Open open, std::string_view action) {
  const std::lock_guard guard(process_lock());
  const int descriptor = open();
  return {descriptor, action};
}

Descriptor unix_socket(int type) {
  return own([type] { return socket(AF_UNIX, type | kSocketFlags, 0); }, "opening a unix socket");
}

bool take_name(const Descriptor& socket, Name name) { return bind(socket.get(), name.get(), name.size) == 0; }

Call identify(Descriptor socket, ProcessId process) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (process == 0 || getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != geteuid()) {
    return {Call::Outcome::stranger};
  }
  return {Call::Outcome::connected, std::move(socket), process, peer.pid};
}

/// A message with room for two descriptors, so that one too many can be told from one that was lost.
struct Envelope {
  explicit Envelope(const Message& message) : piece{const_cast<Message*>(&message), sizeof message} {}

  iovec piece;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{
      .msg_iov = &piece, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

Arrival peek_once(const Descriptor& socket) {
  Arrival arrival;
  Envelope envelope(arrival.message);
  const std::lock_guard no_fork(process_lock());
  const ssize_t size = recvmsg(socket.get(), &envelope.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
  if (size < 0) {
    if (errno == EAGAIN) arrival.outcome = Arrival::Outcome::nothing;
    return arrival;
  }

  std::array<int, 2> attached{-1, -1};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header); rights && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(attached.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  }
  if (attached[1] >= 0) close(attached[1]);
  if (attached[0] >= 0) arrival.attachment = Descriptor(attached[0], "recvmsg");

  const int flags = envelope.header.msg_flags;
  if (size == 0) {
    arrival.outcome = Arrival::Outcome::hung_up;
  } else if (size != sizeof(Message) || (flags & MSG_TRUNC) != 0 || attached[1] >= 0) {
    arrival.outcome = Arrival::Outcome::malformed;
  } else if ((flags & MSG_CTRUNC) == 0) {
    arrival.outcome = Arrival::Outcome::message;
  }
  return arrival;
}

}  // namespace

std::uint64_t host_hint() {
  const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), "opening the boot id");
  std::array<std::uint64_t, 5> boot_id{};
  if (read(file.get(), boot_id.data(), sizeof boot_id) < 0) throw_errno("reading the boot id");
  struct stat network {};
  if (stat("/proc/thread-self/ns/net", &network) != 0) throw_errno("identifying the network namespace");
  std::uint64_t hint = network.st_ino;
  for (const std::uint64_t word : boot_id) hint = mix(hint, word);
  return hint;
}

Descriptor listen_as(ProcessId self) {
  Descriptor listener = unix_socket(SOCK_SEQPACKET);
  if (!take_name(listener, {self}) || listen(listener.get(), INT_MAX) != 0) {
    throw_errno("listening on a unix socket");
  }
  return listener;
}

Call accept_call(const Descriptor& listener, ProcessId self) noexcept try {
  // Asked first, because with no descriptor to spare accept4 fails even if nobody is calling.
  if (pollfd calls{listener.get(), POLLIN, 0}; poll(&calls, 1, 0) == 0) return {Call::Outcome::nobody};
  Name caller;
  const std::lock_guard no_fork(process_lock());
  const int socket = accept4(listener.get(), caller.get(), &caller.size, kSocketFlags);
  if (socket < 0) return {Call::Outcome::later};
  return identify({socket, "accept4"}, caller.partner_of(self));
} catch (const std::exception&) {
  return {Call::Outcome::later};
}

Call call(ProcessId self, ProcessId other) noexcept try {
  Descriptor socket = unix_socket(SOCK_SEQPACKET);
  const bool named = take_name(socket, Name::of_pair(self, other));
  // Even without the name, connecting shows whether the process lives and whose it is.
  Name listener{other};
  if (connect(socket.get(), listener.get(), listener.size) != 0) {
    if (errno == EACCES || errno == EPERM) return {Call::Outcome::stranger};
    return {errno == ECONNREFUSED ? Call::Outcome::nobody : Call::Outcome::later};
  }
  Call made = identify(std::move(socket), other);
  if (made.outcome == Call::Outcome::connected && !named) return {Call::Outcome::later};
  return made;
} catch (const std::exception&) {
  return {Call::Outcome::later};
}

int send_message(const Descriptor& socket, const Message& message, const Descriptor* attachment) noexcept {
  Envelope envelope(message);
  if (attachment != nullptr) {
    const int descriptor = attachment->get();
    auto* const rights = reinterpret_cast<cmsghdr*>(envelope.control.data());
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  envelope.header.msg_controllen = attachment != nullptr ? CMSG_SPACE(sizeof(int)) : 0;
  return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) < 0 ? errno : 0;
}

Arrival peek_message(const Descriptor& socket) noexcept try {
  Arrival arrival = peek_once(socket);
  // The kernel looks for a message and then for a hang-up, so a last message can slip in between. It also
  // reports ECONNRESET once, ahead of the messages that are still to be read.
  const bool doubtful =
      arrival.outcome == Arrival::Outcome::hung_up || arrival.outcome == Arrival::Outcome::later;
  return doubtful ? peek_once(socket) : std::move(arrival);
} catch (const std::exception&) {
  return {Arrival::Outcome::later};
}

void drop_message(const Descriptor& socket) noexcept {
  while (recv(socket.get(), nullptr, 0, 0) < 0 && errno == ECONNRESET) continue;
}

Descriptor datagram_socket() { return unix_socket(SOCK_DGRAM); }

bool send_wake_up(const Descriptor& sender, std::uint64_t id) noexcept {
  Name name{id};
  const char byte = 0;
  return sendto(sender.get(), &byte, 1, MSG_NOSIGNAL, name.get(), name.size) == 1 || errno == ECONNREFUSED;
}

WakeSocket::WakeSocket() : socket_(datagram_socket()), id_(random_id()) {
  if (!take_name(socket_, {id_})) throw_errno("naming a unix socket");
}

void WakeSocket::clear() const noexcept {
  // Bounded, because anyone may send here. What is left only makes the descriptor readable for no reason.
  std::array<mmsghdr, 16> datagrams{};
  recvmmsg(socket_.get(), datagrams.data(), datagrams.size(), 0, nullptr);
}

}  // namespace weft::shm
