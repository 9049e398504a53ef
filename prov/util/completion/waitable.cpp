#include "completion/waitable.hpp"

#include <poll.h>

#include <algorithm>

namespace weft {

void Waitable::progress_all() noexcept {
  const std::lock_guard guard(endpoints_lock_);
  for (Driven* endpoint : endpoints_) endpoint->progress();
}

void Waitable::note_sole_endpoint() noexcept {
  if (!endpoints_lock_.needed()) sole_endpoint_ = endpoints_.size() == 1 ? endpoints_.front() : nullptr;
}

void Waitable::attach(Driven& endpoint) {
  const std::lock_guard sleepers(sleepers_mutex_);
  const std::lock_guard endpoints(endpoints_lock_);
  if (std::find(endpoints_.begin(), endpoints_.end(), &endpoint) != endpoints_.end()) return;
  endpoints_.push_back(&endpoint);
  note_sole_endpoint();
  if (!descriptors_) return;
  for (const int descriptor : endpoint.wait_descriptors()) descriptors_->all.add(descriptor);
  notify();  // a sleeper has yet to arm this endpoint
}

void Waitable::detach(Driven& endpoint) noexcept {
  const std::lock_guard sleepers(sleepers_mutex_);
  const std::lock_guard endpoints(endpoints_lock_);
  if (std::erase(endpoints_, &endpoint) == 0) return;
  note_sole_endpoint();
  if (!descriptors_) return;
  for (const int descriptor : endpoint.wait_descriptors()) descriptors_->all.remove(descriptor);
}

Waitable::Descriptors& Waitable::descriptors() {
  if (!descriptors_) {
    auto opened = std::make_unique<Descriptors>();
    opened->all.add(opened->changed.descriptor());
    for (const Driven* endpoint : endpoints_) {
      for (const int descriptor : endpoint->wait_descriptors()) opened->all.add(descriptor);
    }
    descriptors_ = std::move(opened);
  }
  return *descriptors_;
}

int Waitable::descriptor() {
  const std::lock_guard guard(sleepers_mutex_);
  return descriptors().all.descriptor();
}

void Waitable::wake() noexcept {
  if (!sleeping_.exchange(false)) return;
  descriptors_->changed.raise();
  descriptors_->raised = true;  // after the raise, or a clear could come between and leave it raised for good
}

void Waitable::listen_for_changes() {
  if (descriptors().raised.exchange(false)) descriptors_->changed.clear();
  sleeping_ = true;
}

bool Waitable::arm_endpoints() noexcept {
  const std::lock_guard guard(endpoints_lock_);
  return std::all_of(endpoints_.begin(), endpoints_.end(), [](Driven* e) { return e->prepare_to_sleep(); });
}

bool Waitable::prepare_to_sleep(const Condition& done) {
  progress();
  if (done()) return false;
  {
    const std::lock_guard guard(sleepers_mutex_);
    listen_for_changes();
  }
  return arm_endpoints() && !done();
}

void Waitable::sleep(Clock::time_point deadline, const Condition& done) {
  std::unique_lock guard(sleepers_mutex_);
  if (has_leader_) {
    if (!done()) leader_woke_.wait_until(guard, deadline);
    return;
  }
  listen_for_changes();
  has_leader_ = true;
  guard.unlock();

  if (arm_endpoints() && !done()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd all{.fd = descriptors_->all.descriptor(), .events = POLLIN};
    poll(&all, 1, static_cast<int>(std::max<std::int64_t>(left, 0)));
  }

  guard.lock();
  sleeping_ = false;
  has_leader_ = false;
  leader_woke_.notify_all();
}

bool Waitable::wait(int milliseconds, const Condition& done) {
  progress();
  if (done()) return true;
  if (milliseconds == 0) return false;

  constexpr std::chrono::hours kLongestSleep{24};
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
  do {
    sleep(milliseconds < 0 ? Clock::now() + kLongestSleep : deadline, done);
    progress();
    if (done()) return true;
  } while (milliseconds < 0 || Clock::now() < deadline);
  return false;
}

}  // namespace weft
