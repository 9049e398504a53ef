#include "knock.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace weft::core {

int Knock::begin(const Name& listener, std::chrono::milliseconds patience) noexcept {
  sockaddr_storage address{};
  std::memcpy(&address, listener.data(), listener.size());
  try {
    socket_ = Descriptor(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
  } catch (const std::exception&) {
    return EMFILE;
  }

  const auto set = [this](int level, int option, int value) {
    setsockopt(socket_.get(), level, option, &value, sizeof value);
  };
  if (patience.count() != 0) {
    const int seconds = static_cast<int>(std::clamp<std::int64_t>(patience.count() / 4000, 1, 3600));
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set(IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set(IPPROTO_TCP, TCP_KEEPCNT, seconds > 1 ? 3 : 1);
  }
  const socklen_t size = address.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  const bool begun =
      connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0 || errno == EINPROGRESS;
  return begun ? 0 : errno;
}

Knock::Answer Knock::check(const Name& listener, std::chrono::milliseconds patience) noexcept {
  int error = socket_ ? 0 : begin(listener, patience);
  if (error == 0) {
    pollfd state{.fd = socket_.get(), .events = POLLIN | POLLOUT};
    if (::poll(&state, 1, 0) <= 0) return Answer::none;
    if (state.revents == POLLOUT) return Answer::present;
    socklen_t size = sizeof error;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  // Any other end, such as no route, may pass. The next check connects again.
  stop();
  return error == ECONNREFUSED ? Answer::gone : Answer::none;
}

}  // namespace weft::core
