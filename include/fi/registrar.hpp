// Memory registration, for links above Level::frames.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft {

/// Addresses as numbers, because a range may be unmapped or span the whole address space.
struct MemoryRange {
  std::uintptr_t start = 0;
  std::size_t size = 0;

  [[nodiscard]] std::uintptr_t end() const noexcept { return start + size; }
  [[nodiscard]] bool covers(MemoryRange other) const noexcept {
    return other.start >= start && other.size <= size && other.start - start <= size - other.size;
  }
};

/// Reading by the local device is always allowed.
struct Access {
  bool local_write = false;
  bool remote_read = false;
  bool remote_write = false;

  [[nodiscard]] bool covers(Access other) const noexcept {
    return local_write >= other.local_write && remote_read >= other.remote_read &&
           remote_write >= other.remote_write;
  }
};

/// Whom a registration or a transfer serves.
enum class Purpose : std::uint8_t {
  /// The framework's rendezvous. Its keys are always right, so any error may close the channel.
  /// These registrations also serve as the local side of the application's transfers.
  message,
  /// The application's RMA. Its keys may be stale, so a stale key must never reach newer memory (use a
  /// remote address or key that is never reused) and must fail that one transfer. Remote access only.
  application,
};

/// How a peer names one registered byte. The next byte is at `address + 1`.
struct RemoteSpot {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

/// Destroying it ends all access, local and remote, before the destructor returns.
class Registration {
 public:
  virtual ~Registration() = default;

  MemoryRange range;
  /// The first byte of `range`.
  RemoteSpot remote;
};

/// Thread-safe, as is the destruction of its registrations, which it outlives. Links may share one.
class Registrar {
 public:
  virtual ~Registrar() = default;

  /// Grants exactly `access` over exactly `range`. Returns null and sets errno on failure; ENOMEM means
  /// that releasing other registrations may help.
  [[nodiscard]] virtual std::unique_ptr<Registration> enroll(MemoryRange range, Access access,
                                                             Purpose purpose) noexcept = 0;
  /// False if registrations follow addresses and not pages. Those are cheap, so they are not cached, and
  /// messages are registered in larger pieces.
  [[nodiscard]] virtual bool pins_pages() const noexcept { return true; }
};

}  // namespace weft
