// What the cases ask of libfabric, of MPI and of bare shared memory. Cases are templates over this, so that
// nothing stands between a measuring loop and the library.
#pragma once

#include <sys/uio.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::bench {

/// What a message is matched by, in MPI's terms.
struct Envelope {
  static constexpr std::uint32_t kCommunicators = 2;
  static constexpr std::uint32_t kAnyTag = 0x7fff'ffff;

  std::uint32_t tag = 0;
  std::uint32_t communicator = 0;
  std::uint32_t ignored_tag_bits = 0;
  bool any_source = false;
  /// Among the other process's endpoints.
  std::uint32_t peer = 0;
};

inline constexpr Envelope kPayload{.tag = 0};
inline constexpr Envelope kSignal{.tag = 1};
inline constexpr std::uint32_t kFirstFreeTag = 2;

using Pieces = std::array<iovec, 4>;

template <typename T>
concept Transport = requires(T& transport, typename T::Request& request, typename T::Vector& vector,
                             std::span<typename T::Request> requests, void* data, std::size_t size) {
  transport.start_send(request, data, size, kPayload);
  transport.start_receive(request, data, size, kPayload);
  transport.wait(request);
  transport.wait_all(requests);
  transport.send(data, size, kPayload);
  transport.receive(data, size, kPayload);
  requires std::constructible_from<typename T::Vector, T&, Pieces>;
  transport.send(vector, kPayload);
  transport.receive(vector, kPayload);
};

template <Transport T>
void send_signal(T& transport) {
  transport.send(nullptr, 0, kSignal);
}

template <Transport T>
void await_signal(T& transport) {
  transport.receive(nullptr, 0, kSignal);
}

}  // namespace weft::bench
