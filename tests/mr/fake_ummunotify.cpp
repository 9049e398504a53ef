#include "mr/fake_ummunotify.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

extern "C" {
int __real_open(const char* path, int flags, mode_t mode);
int __real_ioctl(int descriptor, unsigned long request, void* argument);
ssize_t __real_read(int descriptor, void* data, std::size_t size);
void* __real_mmap(void* address, std::size_t size, int protection, int flags, int descriptor, off_t offset);
int __real_munmap(void* address, std::size_t size);
int __real_madvise(void* address, std::size_t size, int advice);
}

namespace weft::test::fake_ummunotify {
namespace {

// The driver's numbers and layouts, stated apart from the adapter's so that a mistake in those shows.
constexpr unsigned long kExchangeFeatures = 0xC0045501, kRegister = 0x40205502, kUnregister = 0x40085503;
constexpr std::uint32_t kInvalidation = 0, kLast = 1, kHint = 1;
struct Event {
  std::uint32_t type, flags;
  std::uint64_t hint_start, hint_end, cookie_or_counter;
};

int refusal(int error) {
  errno = error;
  return -1;
}

class Device {
 public:
  int open(int flags) {
    if ((flags & O_ACCMODE) != O_RDONLY) return refusal(EINVAL);
    blocking_ = (flags & O_NONBLOCK) == 0;
    ++opens;
    const int file = memfd_create("ummunotify", MFD_CLOEXEC);
    if (ftruncate(file, getpagesize()) != 0) return -1;
    counter_ = static_cast<std::atomic<std::uint64_t>*>(
        __real_mmap(nullptr, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    return descriptor = file;
  }

  int ioctl(unsigned long request, void* argument) {
    std::array<std::uint64_t, 4> words{};
    if (request == kExchangeFeatures) {
      if (std::exchange(used_, true)) return refusal(EINVAL);
      std::memset(argument, 0, 4);
    } else if (request == kRegister) {
      used_ = true;
      std::memcpy(words.data(), argument, 32);
      if (words[3] != 0 || !regions.emplace(words[2], std::pair(words[0], words[1])).second)
        return refusal(EINVAL);
    } else if (request == kUnregister) {
      std::memcpy(words.data(), argument, 8);
      if (regions.erase(words[0]) == 0) return refusal(EINVAL);
      queue_.remove_if([&](const Event& event) { return event.cookie_or_counter == words[0]; });
    } else {
      return refusal(ENOTTY);
    }
    return 0;
  }

  ssize_t read(void* data, std::size_t size) {
    used_ = true;
    ++reads;
    if (queue_.empty() && !owes_last_) {
      if (blocking_) std::abort();  // the caller would sleep for ever
      return refusal(EAGAIN);
    }
    auto* const events = static_cast<Event*>(data);
    const std::size_t room = std::min<std::size_t>(size, getpagesize()) / sizeof(Event);
    std::size_t count = 0;
    for (; count < room && !queue_.empty(); queue_.pop_front()) {
      events[count++] = queue_.front();
      owes_last_ = true;
    }
    if (count < room && std::exchange(owes_last_, false)) events[count++] = {kLast, 0, 0, 0, *counter_};
    return static_cast<ssize_t>(count * sizeof(Event));
  }

  void notify(std::uint64_t start, std::uint64_t end) {
    bool hit = false;
    for (const auto& region : regions) {
      const auto [first, last] = region.second;
      if (deaf || last <= start || end <= first) continue;
      hit = true;
      const auto queued = std::find_if(queue_.begin(), queue_.end(), [&](const Event& event) {
        return event.cookie_or_counter == region.first;
      });
      if (queued == queue_.end()) {
        queue_.push_back({kInvalidation, kHint, std::max(start, first), std::min(end, last), region.first});
      } else {
        *queued = {kInvalidation, 0, first, last, region.first};
      }
    }
    if (hit) ++*counter_;
  }

  std::mutex mutex;
  std::atomic<int> descriptor{-1};
  std::map<std::uint64_t, std::pair<std::uint64_t, std::uint64_t>> regions;
  std::size_t opens = 0;
  std::size_t reads = 0;

 private:
  std::atomic<std::uint64_t>* counter_ = nullptr;
  std::list<Event> queue_;
  bool blocking_ = false;
  bool used_ = false;
  bool owes_last_ = false;
};

Device device;

bool is_device(int descriptor) { return descriptor >= 0 && descriptor == device.descriptor; }

void before_release(void* address, std::size_t size) {
  const std::lock_guard guard(device.mutex);
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  device.notify(start, start + size);
}

}  // namespace

std::size_t regions() { return device.regions.size(); }
std::size_t opens() { return device.opens; }
std::size_t reads() { return device.reads; }

extern "C" {

int __wrap_open(const char* path, int flags, mode_t mode) {
  return path == std::string_view("/dev/ummunotify") ? device.open(flags) : __real_open(path, flags, mode);
}

int __wrap_ioctl(int descriptor, unsigned long request, void* argument) {
  if (!is_device(descriptor)) return __real_ioctl(descriptor, request, argument);
  const std::lock_guard guard(device.mutex);
  return device.ioctl(request, argument);
}

ssize_t __wrap_read(int descriptor, void* data, std::size_t size) {
  if (!is_device(descriptor)) return __real_read(descriptor, data, size);
  const std::lock_guard guard(device.mutex);
  return device.read(data, size);
}

void* __wrap_mmap(void* address, std::size_t size, int protection, int flags, int descriptor, off_t offset) {
  if (is_device(descriptor) &&
      (size != static_cast<std::size_t>(getpagesize()) || offset != 0 || protection != PROT_READ)) {
    errno = EINVAL;
    return MAP_FAILED;
  }
  if ((flags & MAP_FIXED) != 0) before_release(address, size);
  return __real_mmap(address, size, protection, flags, descriptor, offset);
}

int __wrap_munmap(void* address, std::size_t size) {
  before_release(address, size);
  return __real_munmap(address, size);
}

int __wrap_madvise(void* address, std::size_t size, int advice) {
  if (advice == MADV_DONTNEED) before_release(address, size);
  return __real_madvise(address, size, advice);
}
}

}  // namespace weft::test::fake_ummunotify
