#include "mr/userfault.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/process.hpp"
#include "base/text.hpp"
#include "mr/mappings.hpp"
#include "mr/patience.hpp"

namespace weft {
namespace {

/// USERFAULTFD_IOC_NEW, which older headers lack.
constexpr unsigned long kNewFromDevice = _IO(0xAA, 0);

int open_userfault() {
  constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;
  long descriptor = syscall(SYS_userfaultfd, kFlags | UFFD_USER_MODE_ONLY);
  if (descriptor < 0 && errno == EINVAL) descriptor = syscall(SYS_userfaultfd, kFlags);
  if (descriptor >= 0) return static_cast<int>(descriptor);

  const int refusal = errno;
  const int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
  errno = refusal;
  return ioctl(Descriptor(device, "opening").get(), kNewFromDevice, kFlags | UFFD_USER_MODE_ONLY);
}

/// Two threads that each unmap a registered page, and so sleep until their event is read.
class UnmappingTrial {
 public:
  UnmappingTrial() = default;
  ~UnmappingTrial() {
    userfault_.reset();  // wakes them
    for (std::thread& thread : threads_) {
      if (thread.joinable()) thread.join();
    }
  }

  void run() {
    using State = Userfault::State;
    expect(probe() == State::unregistered, "tell unregistered memory");
    expect(userfault_->add(kept_.range()), "register anonymous memory for write protection");
    expect(probe() == State::registered, "tell registered memory");

    for (std::size_t i = 0; i < doomed_.size(); ++i) {
      expect(userfault_->add(doomed_[i].range()), "register a second range");
      threads_[i] = start_thread("weft-self-test", [this, i] {
        doomed_[i].replace();
        ++returned_;
      });
    }
    expect(eventually([&] { return gone(doomed_[0]) && gone(doomed_[1]); }), "unmap before it reports");
    for (unsigned read = 1; read <= doomed_.size(); ++read) {
      expect(probe() == State::changing, "tell that an unmapping is under way");
      uffd_msg event{};
      expect(eventually([&] {
               return userfault_->read({&event, 1}) == 1;
             }) &&
                 event.event == UFFD_EVENT_UNMAP && eventually([&] { return returned_ == read; }),
             "report an unmapping");
    }
    expect(probe() == State::registered, "tell that unmappings have ended");
  }

 private:
  static void expect(bool holds, const char* behaviour) {
    if (!holds) refuse(ENOTSUP, "this kernel does not {}", behaviour);
  }

  template <typename Condition>
  static bool eventually(Condition holds) {
    for (Patience patience(std::chrono::seconds(10)); !holds();) {
      if (!patience.wait()) return false;
    }
    return true;
  }

  [[nodiscard]] bool gone(const ScratchPage& page) const {
    return mappings_.watchable(page.range(), false).empty();
  }

  [[nodiscard]] Userfault::State probe() const { return userfault_->probe(kept_.range()); }

  Mappings mappings_;
  ScratchPage kept_;
  std::array<ScratchPage, 2> doomed_;
  std::optional<Userfault> userfault_{std::in_place};
  std::array<std::thread, 2> threads_;
  std::atomic<unsigned> returned_{0};
};

}  // namespace

Userfault::Userfault() : descriptor_(open_userfault(), "opening") {
  uffdio_api handshake{
      .api = UFFD_API,
      .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (ioctl(descriptor(), UFFDIO_API, &handshake) != 0) throw_errno("asking for events");
}

bool Userfault::add(MemoryRange range) const noexcept {
  uffdio_register request{.range = {range.start, range.size}, .mode = UFFDIO_REGISTER_MODE_WP};
  return ioctl(descriptor(), UFFDIO_REGISTER, &request) == 0;
}

void Userfault::remove(MemoryRange range) const noexcept {
  uffdio_range request{range.start, range.size};
  ioctl(descriptor(), UFFDIO_UNREGISTER, &request);
}

Userfault::State Userfault::probe(MemoryRange range) const noexcept {
  // This request is never valid for anonymous memory, but the kernel says so only after it has checked that
  // no release is under way (EAGAIN) and that one registered mapping holds the range (ENOENT).
  uffdio_continue request{.range = {range.start, range.size}, .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};
  if (ioctl(descriptor(), UFFDIO_CONTINUE, &request) == 0) return State::unregistered;
  if (errno == EAGAIN) return State::changing;
  // A range that is refused outright gets EINVAL too, but no result.
  return errno == EINVAL && request.mapped == -EINVAL ? State::registered : State::unregistered;
}

std::size_t Userfault::read(std::span<uffd_msg> events) const noexcept {
  const ssize_t bytes = ::read(descriptor(), events.data(), events.size_bytes());
  return bytes > 0 ? static_cast<std::size_t>(bytes) / sizeof(uffd_msg) : 0;
}

void test_userfault() {
  static constinit std::atomic<bool> passed{false};
  if (passed) return;
  UnmappingTrial().run();
  passed = true;
}

}  // namespace weft
