#include "mr/registrars.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <numeric>

#include "support/fabric.hpp"

namespace weft::test {
namespace {

constexpr unsigned kSlots = 2048;
/// Fits a pipe even when its user has run out of pipe pages, so that no request waits.
constexpr std::size_t kPiece = 4 * KiB;

struct Counted final : Registration {
  explicit Counted(CountingRegistrar& owner) : registrar(owner) { ++registrar.live; }
  ~Counted() override {
    registrar.on_call();
    *registrar.allowance += range.size;
    --registrar.live;
  }
  CountingRegistrar& registrar;
  Access access;
};

}  // namespace

std::unique_ptr<Registration> CountingRegistrar::enroll(MemoryRange range, Access access,
                                                        Purpose purpose) noexcept {
  on_call();
  if (error != 0 || *allowance < range.size) {
    errno = error != 0 ? error : ENOMEM;
    return nullptr;
  }
  *allowance -= range.size;
  last_purpose = purpose;
  auto registration = std::make_unique<Counted>(*this);
  registration->range = range;
  registration->remote = {range.start, ++made};
  registration->access = access;
  return registration;
}

Access CountingRegistrar::rights_of(const Registration& registration) {
  return dynamic_cast<const Counted&>(registration).access;
}

struct PinningRegistrar::FixedBuffer final : Registration {
  explicit FixedBuffer(PinningRegistrar& owner) : registrar(owner) {}
  ~FixedBuffer() override {
    const std::lock_guard guard(registrar.mutex_);
    registrar.set_slot(static_cast<unsigned>(remote.key), {});
    registrar.free_slots_.push_back(static_cast<unsigned>(remote.key));
  }
  PinningRegistrar& registrar;
};

PinningRegistrar::PinningRegistrar() : free_slots_(kSlots) {
  std::iota(free_slots_.begin(), free_slots_.end(), 0U);
  must(io_uring_queue_init(2, &ring_, 0));
  must(io_uring_register_buffers_sparse(&ring_, kSlots));
  if (pipe2(pipe_, O_CLOEXEC | O_NONBLOCK) != 0) fail("pipe2 failed");
}

PinningRegistrar::~PinningRegistrar() {
  io_uring_queue_exit(&ring_);
  close(pipe_[0]);
  close(pipe_[1]);
}

std::unique_ptr<Registration> PinningRegistrar::enroll(MemoryRange range, Access, Purpose) noexcept {
  const std::lock_guard guard(mutex_);
  const int result = free_slots_.empty()
                         ? -ENOMEM
                         : set_slot(free_slots_.back(), {reinterpret_cast<void*>(range.start), range.size});
  if (result < 0) {
    errno = -result;
    return nullptr;
  }
  auto registration = std::make_unique<FixedBuffer>(*this);
  registration->range = range;
  registration->remote = {range.start, free_slots_.back()};
  free_slots_.pop_back();
  return registration;
}

int PinningRegistrar::set_slot(unsigned slot, iovec memory) {
  const __u64 no_tag = 0;
  return io_uring_register_buffers_update_tag(&ring_, slot, &memory, &no_tag, 1);
}

void PinningRegistrar::complete(std::size_t size) {
  io_uring_cqe* completion = nullptr;
  must(io_uring_submit(&ring_));
  while (io_uring_wait_cqe(&ring_, &completion) == -EINTR) {
  }
  const int result = completion->res;
  io_uring_cqe_seen(&ring_, completion);
  if (static_cast<std::size_t>(must(result)) != size) fail("a short transfer");
}

void PinningRegistrar::read_pinned(const Registration& registration, View buffer, Room result) {
  const std::lock_guard guard(mutex_);
  for (std::size_t done = 0; done < buffer.size(); done += kPiece) {
    const auto size = static_cast<unsigned>(std::min(kPiece, buffer.size() - done));
    io_uring_prep_write_fixed(io_uring_get_sqe(&ring_), pipe_[1], &buffer[done], size, 0,
                              static_cast<int>(registration.remote.key));
    complete(size);
    if (read(pipe_[0], &result[done], size) != size) fail("a short read");
  }
}

void PinningRegistrar::write_pinned(const Registration& registration, Room buffer, View data) {
  const std::lock_guard guard(mutex_);
  for (std::size_t done = 0; done < buffer.size(); done += kPiece) {
    const auto size = static_cast<unsigned>(std::min(kPiece, buffer.size() - done));
    if (write(pipe_[1], &data[done], size) != size) fail("a short write");
    io_uring_prep_read_fixed(io_uring_get_sqe(&ring_), pipe_[0], &buffer[done], size, 0,
                             static_cast<int>(registration.remote.key));
    complete(size);
  }
}

bool PinnedCache::sends(Room buffer) {
  const std::uint64_t sent = ++seed;
  fill(buffer, sent);
  const Pin pin = cache->acquire(range_of(buffer), kForSending);
  if (!pin) fail("the buffer was not registered");
  Buffer arrived(buffer.size());
  registrar->read_pinned(*pin.get(), buffer, arrived);
  return holds_pattern(arrived, sent);
}

bool PinnedCache::receives(Room buffer) {
  const std::uint64_t sent = ++seed;
  const Pin pin = cache->acquire(range_of(buffer), kForReceiving);
  if (!pin) fail("the buffer was not registered");
  registrar->write_pinned(*pin.get(), buffer, pattern(buffer.size(), sent));
  return holds_pattern(buffer, sent);
}

std::uint64_t CountedCache::key_for(View bytes, Access access) const {
  const Pin pin = cache->acquire(range_of(bytes), access);
  return pin ? pin.get()->remote.key : 0;
}

}  // namespace weft::test
