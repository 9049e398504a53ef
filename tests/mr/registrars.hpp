// Stand-ins for a network adapter.
#pragma once

#include <liburing.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "mr/registration_cache.hpp"
#include "support/bytes.hpp"

namespace weft::test {

inline constexpr Access kForSending{.remote_read = true};
inline constexpr Access kForReceiving{.local_write = true};

inline MemoryRange range_of(View bytes) {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()};
}

/// Pins nothing, and counts. Each registration has a key of its own.
class CountingRegistrar : public Registrar {
 public:
  std::unique_ptr<Registration> enroll(MemoryRange range, Access access, Purpose purpose) noexcept override;
  [[nodiscard]] bool pins_pages() const noexcept override { return pins; }

  bool pins = true;
  /// Bytes that may still be registered. Registrars can share it, as they do the locked-memory limit.
  std::shared_ptr<std::atomic<std::size_t>> allowance = std::make_shared<std::atomic<std::size_t>>(SIZE_MAX);
  /// If not zero, every attempt fails with it.
  int error = 0;
  /// Runs in each registration and deregistration.
  std::function<void()> on_call = [] {};

  std::atomic<std::uint64_t> made{0};
  std::atomic<std::uint64_t> live{0};
  std::atomic<Purpose> last_purpose{Purpose::message};
  /// The rights of a registration of this kind.
  static Access rights_of(const Registration& registration);
};

/// Pins pages for the long term, as an adapter does, by making them an io_uring fixed buffer.
class PinningRegistrar : public Registrar {
 public:
  PinningRegistrar();
  ~PinningRegistrar() override;

  std::unique_ptr<Registration> enroll(MemoryRange range, Access access, Purpose purpose) noexcept override;

  /// What a device would read from the pinned pages behind `buffer`.
  void read_pinned(const Registration& registration, View buffer, Room result);
  /// Writes to the pinned pages behind `buffer`.
  void write_pinned(const Registration& registration, Room buffer, View data);

 private:
  struct FixedBuffer;
  int set_slot(unsigned slot, iovec memory);
  void complete(std::size_t size);

  std::mutex mutex_;
  io_uring ring_{};
  int pipe_[2]{};
  std::vector<unsigned> free_slots_;
};

/// A cache over real pins, and transfers that are judged by their data.
struct PinnedCache {
  /// Each fills one side with new bytes, and says whether the other side gets them.
  [[nodiscard]] bool sends(Room buffer);
  [[nodiscard]] bool receives(Room buffer);

  std::shared_ptr<PinningRegistrar> registrar = std::make_shared<PinningRegistrar>();
  std::shared_ptr<RegistrationCache> cache = RegistrationCache::of(registrar);
  std::atomic<std::uint64_t> seed{0};
};

/// A cache over a CountingRegistrar.
struct CountedCache {
  /// The key of the registration that serves `bytes`, or zero.
  std::uint64_t key_for(View bytes, Access access = kForSending) const;

  std::shared_ptr<CountingRegistrar> registrar = std::make_shared<CountingRegistrar>();
  std::shared_ptr<RegistrationCache> cache = RegistrationCache::of(registrar);
};

}  // namespace weft::test
