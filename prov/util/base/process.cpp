#include "base/process.hpp"

#include <pthread.h>
#include <sys/random.h>

#include <cerrno>
#include <csignal>

#include "base/descriptor.hpp"
#include "fi/diagnostics.hpp"

namespace weft {
namespace {

constinit std::atomic<std::uint64_t> fork_epoch{0};
constinit std::uint32_t generation = 0;
constinit ProcessLock the_lock;
constinit thread_local unsigned lock_depth = 0;

void enter_child() {
  the_lock.unlock();
  ++generation;
  fork_epoch = std::uint64_t{generation} << 48;  // beyond any value that the parent's monitor reached
  process_epoch_source = &fork_epoch;
  Descriptor::close_all_in_child();
}

void follow_forks() {
  static const int registered =
      pthread_atfork([] { the_lock.lock(); }, [] { the_lock.unlock(); }, enter_child);
  static_cast<void>(registered);
}

}  // namespace

constinit std::atomic<const std::atomic<std::uint64_t>*> process_epoch_source{&fork_epoch};

std::uint32_t fork_generation() noexcept {
  follow_forks();
  return generation;
}

void ProcessLock::lock() noexcept {
  if (lock_depth++ == 0) mutex_.lock();
}

void ProcessLock::unlock() noexcept {
  if (--lock_depth == 0) mutex_.unlock();
}

ProcessLock& process_lock() noexcept {
  follow_forks();
  return the_lock;
}

std::thread start_thread(const char* name, std::function<void()> body) {
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const inherited_by_the_thread;
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR) throw_errno("getrandom");
  }
  return id;
}

}  // namespace weft
