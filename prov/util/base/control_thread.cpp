#include "base/control_thread.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <array>
#include <boost/intrusive/set.hpp>
#include <unordered_map>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

class ControlThread final : public Control {
 public:
  ControlThread() {
    descriptors_.add(alarm_.get());
    thread_ = start_thread("weft-control", [this] { run(); });
  }

  ~ControlThread() override {
    {
      const std::lock_guard guard(mutex_);
      stopping_ = true;
      set_alarm(now());
    }
    thread_.join();
  }

  std::unique_ptr<Subscription> watch(int descriptor, Handler handler) override {
    const std::lock_guard guard(mutex_);
    auto subscription = std::make_unique<Watch>(*this, descriptor);
    watches_[descriptor] = std::make_shared<Handler>(std::move(handler));
    descriptors_.add(descriptor);
    return subscription;
  }

  std::unique_ptr<Timer> timer(Handler handler) override {
    return std::make_unique<Alarm>(*this, std::move(handler));
  }

  Clock::time_point now() const noexcept override { return Clock::now(); }
  void lock() noexcept override { mutex_.lock(); }
  void unlock() noexcept override { mutex_.unlock(); }

 private:
  /// Shared so that a handler survives the destruction of its own subscription.
  using SharedHandler = std::shared_ptr<Handler>;

  struct Watch final : Subscription {
    Watch(ControlThread& owner, int watched) : thread(owner), descriptor(watched) {}
    ~Watch() override {
      const std::lock_guard guard(thread.mutex_);
      thread.descriptors_.remove(descriptor);
      thread.watches_.erase(descriptor);
    }
    ControlThread& thread;
    int descriptor;
  };

  using AlarmHook =
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  struct Alarm final : Timer, AlarmHook {
    Alarm(ControlThread& owner, Handler action)
        : thread(owner), handler(std::make_shared<Handler>(std::move(action))) {}
    ~Alarm() override { stop(); }

    void start(Clock::duration delay) noexcept override {
      const std::lock_guard guard(thread.mutex_);
      unlink();
      due = thread.now() + delay;
      thread.alarms_.insert(*this);
      if (&*thread.alarms_.begin() == this) thread.set_alarm(due);
    }
    void stop() noexcept override {
      const std::lock_guard guard(thread.mutex_);
      unlink();
    }
    bool operator<(const Alarm& other) const { return due < other.due; }

    ControlThread& thread;
    SharedHandler handler;
    Clock::time_point due;
  };

  /// Also makes the descriptor unreadable until then. The clock's epoch means never.
  void set_alarm(Clock::time_point due) const {
    const std::int64_t nanoseconds = std::chrono::nanoseconds(due.time_since_epoch()).count();
    const itimerspec when{.it_value = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
    timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
  }

  static void call(SharedHandler handler) {
    try {
      (*handler)();
    } catch (const std::exception& error) {
      warn("on the control thread: {}", error.what());
    }
  }

  void ring_alarms() {
    const Clock::time_point start = now();
    while (!alarms_.empty() && alarms_.begin()->due < start) {
      Alarm& alarm = *alarms_.begin();
      alarm.unlink();
      call(alarm.handler);
    }
    set_alarm(alarms_.empty() ? Clock::time_point{} : alarms_.begin()->due);
  }

  void run() {
    std::array<epoll_event, 32> events{};
    for (;;) {
      const int count = epoll_wait(descriptors_.descriptor(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        const int descriptor = events[i].data.fd;
        const std::lock_guard guard(mutex_);
        if (stopping_) return;
        if (descriptor == alarm_.get()) {
          ring_alarms();
        } else if (const auto found = watches_.find(descriptor); found != watches_.end()) {
          call(found->second);
        }
      }
    }
  }

  std::recursive_mutex mutex_;
  DescriptorSet descriptors_;
  Descriptor alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"};
  std::unordered_map<int, SharedHandler> watches_;
  boost::intrusive::multiset<Alarm, boost::intrusive::constant_time_size<false>> alarms_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<Control> control_thread() { return shared_in_process<ControlThread>(); }

}  // namespace weft
