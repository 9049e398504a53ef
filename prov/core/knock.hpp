// Tells a stopped peer from a dead one, which libfabric's TCP providers do not: they take sends to a host
// that has vanished, and answer -FI_EAGAIN for ever once a process has died.
#pragma once

#include <chrono>

#include "base/descriptor.hpp"
#include "wire.hpp"

namespace weft::core {

/// A connection to a silent peer's listening socket, over which nothing is sent. The peer's kernel accepts it
/// while the process exists, resets it when the process ends, and answers its keepalives while the host is
/// up.
class Knock {
 public:
  enum class Answer : std::uint8_t { none, present, gone };

  /// Connects if need be, without blocking. `listener` is a socket address. A host that vanishes is noticed
  /// within `patience`, or two seconds if that is more; zero means never.
  Answer check(const Name& listener, std::chrono::milliseconds patience) noexcept;
  void stop() noexcept { socket_ = {}; }

 private:
  /// Returns 0 or an errno value.
  int begin(const Name& listener, std::chrono::milliseconds patience) noexcept;

  Descriptor socket_;
};

}  // namespace weft::core
