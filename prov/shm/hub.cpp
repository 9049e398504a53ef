#include "hub.hpp"

#include <rdma/fi_errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "base/process.hpp"
#include "base/text.hpp"

namespace weft::shm {
namespace {

/// The control lock is held meanwhile, so others must get their turn.
constexpr int kMessagesPerTurn = 16;

constexpr Ending kDead{FI_ECONNRESET, "has ended, or closed its last endpoint"};
constexpr Ending kStranger{FI_EACCES, "belongs to another user"};
constexpr Ending kMalformed{FI_EIO, "sent a malformed set-up message"};

bool well_formed(const Message& message, bool has_attachment, ProcessId sender) {
  if (message.kind != Message::Kind::hello) {
    return message.kind > Message::Kind::hello && message.kind <= Message::Kind::wake && !has_attachment;
  }
  const Address& address = message.address;
  return has_attachment && address.valid() && address.id == message.from && message.from != message.to &&
         address.local_code == kLinkCode && LocalAddress::of(address).process == sender;
}

}  // namespace

Hub::Route::Route(Hub& hub, std::shared_ptr<Process> process) noexcept
    : hub_(hub), process_(std::move(process)) {
  ++process_->routes;
}

Hub::Route::~Route() {
  if (--process_->routes == 0 && process_ != hub_.self_) hub_.tidy_later();
}

std::uint64_t Hub::Route::post(Letter letter) const noexcept {
  Process& process = *process_;
  if (process.death.error != 0) return 0;
  process.outbox.splice(process.outbox.end(), letter.node_);
  if (process_ == hub_.self_) {
    hub_.own_letters_timer_->start({});
    return 0;
  }
  const std::uint64_t number = process.letters_sent + process.outbox.size();
  if (process.outbox.size() == 1) hub_.flush(process);
  return number;
}

bool Hub::Route::has_left(std::uint64_t letter) const noexcept { return letter <= process_->letters_sent; }
Ending Hub::Route::death() const noexcept { return process_->death; }
pid_t Hub::Route::pid() const noexcept { return process_->pid; }

Hub::Hub(Control& control)
    : control_(control), address_{host_hint(), random_id()}, listener_(listen_as(address_.process)) {
  self_->id = address_.process;
  self_->pid = getpid();
  watch_listener();
}

void Hub::watch_listener() {
  listener_watch_ = control_.watch(listener_.get(), [this] { accept_calls(); });
}

Hub::Route Hub::reach(LocalAddress peer) {
  if (peer.host != address_.host) {
    refuse(FI_EHOSTUNREACH, "the peer is on another host or in another network namespace");
  }
  if (peer.process == address_.process) return {*this, self_};
  Process& process = process_for(peer.process);
  const Route route(*this, process.shared_from_this());
  if (process.sockets.empty()) dial(process);
  if (process.death.error == kStranger.error) refuse(kStranger.error, "the peer {}", kStranger.cause);
  return route;
}

Hub::Process& Hub::process_for(ProcessId id) {
  auto found = processes_.find(id);
  if (found == processes_.end()) {
    found = processes_.emplace(id, std::make_shared<Process>()).first;
    found->second->id = id;
    tidy_later();
  }
  return *found->second;
}

bool Hub::accept_calls() noexcept {
  try {
    for (;;) {
      Call call = accept_call(listener_, address_.process);
      if (call.outcome == Call::Outcome::later) break;
      if (call.outcome == Call::Outcome::nobody) {
        if (!listener_watch_) watch_listener();
        return true;
      }
      if (call.outcome == Call::Outcome::connected) adopt(std::move(call));
    }
  } catch (const std::exception& error) {
    warn("shm: accepting a local process: {}", error.what());
  }
  listener_watch_.reset();  // it would fire without pause
  retry_later();
  return false;
}

void Hub::adopt(Call call) {
  Process& process = process_for(call.process);
  process.pid = call.pid;
  process.sockets.push_back(std::move(call.socket));
  watch(process);
  flush(process);
}

void Hub::dial(Process& process) {
  Call made = call(address_.process, process.id);
  // An earlier call from that process may be waiting. Its messages come first, even before its death.
  const bool none_waiting = accept_calls();
  if (made.outcome == Call::Outcome::connected && none_waiting) return adopt(std::move(made));
  if (!process.sockets.empty()) return;
  if (made.outcome == Call::Outcome::stranger) return bury(process, kStranger);
  if (made.outcome == Call::Outcome::nobody && none_waiting) return bury(process, kDead);
  defer(process);
}

void Hub::watch(Process& process) noexcept try {
  if (process.watch || process.sockets.empty()) return;
  process.watch = control_.watch(process.sockets.front().get(), [this, &process] { read(process); });
} catch (const std::exception&) {
  defer(process);
}

void Hub::read(Process& process) noexcept {
  const auto pause = [&] {
    process.watch.reset();
    defer(process);
  };
  try {
    for (int turn = 0; turn < kMessagesPerTurn; ++turn) {
      const Arrival arrival = peek_message(process.sockets.front());
      switch (arrival.outcome) {
        case Arrival::Outcome::nothing:
          return;
        case Arrival::Outcome::later:
          return pause();
        case Arrival::Outcome::hung_up:
          pause();
          return process.sockets.pop_front();
        case Arrival::Outcome::malformed:
          fail(process, kMalformed);
          break;
        case Arrival::Outcome::message:
          deliver(process, arrival.message, arrival.attachment.get());
          break;
      }
      drop_message(process.sockets.front());
    }
  } catch (const std::exception& error) {
    warn("shm: setting up with local process {}: {}", process.pid, error.what());
    pause();
  }
}

void Hub::deliver(Process& process, const Message& message, int attachment) {
  if (!well_formed(message, attachment >= 0, process.id)) return fail(process, kMalformed);
  const Route route(*this, process.shared_from_this());
  if (const auto client = clients_.find(message.to); client != clients_.end()) {
    client->second->on_message(route, message, attachment);
  } else if (message.kind == Message::Kind::hello) {
    route.post(Letter({.kind = Message::Kind::gone, .from = message.to, .to = message.from}));
  }
}

void Hub::deliver_own_letters() noexcept try {
  for (; !self_->outbox.empty(); self_->outbox.pop_front()) {
    const Letter::Content& letter = self_->outbox.front();
    deliver(*self_, letter.message, letter.attachment ? letter.attachment->get() : -1);
  }
} catch (const std::exception& error) {
  warn("shm: setting up within this process: {}", error.what());
  own_letters_timer_->start(kLongestRetry);
}

void Hub::flush(Process& process) noexcept {
  for (; !process.outbox.empty(); process.outbox.pop_front(), ++process.letters_sent) {
    const Letter::Content& letter = process.outbox.front();
    if (process.sockets.empty() || (crowded_ && letter.attachment)) return defer(process);
    if (const int error = send_message(process.sockets.back(), letter.message, letter.attachment.get())) {
      crowded_ = crowded_ || error == ETOOMANYREFS;
      return defer(process);
    }
  }
}

void Hub::fail(Process& process, Ending ending) noexcept {
  const Route route(*this, process.shared_from_this());
  for (const auto& [id, client] : clients_) client->on_failure(route, ending);
}

void Hub::bury(Process& process, Ending ending) noexcept {
  process.death = ending;
  process.outbox.clear();
  deferred_.drop(process);
  fail(process, ending);
  processes_.erase(ProcessId{process.id});
}

void Hub::defer(Process& process) noexcept {
  deferred_.include(process);
  retry_later();
}

void Hub::retry_later() noexcept {
  if (!std::exchange(retry_due_, true)) retry_timer_->start(retry_delay_);
}

void Hub::retry() noexcept {
  crowded_ = false;
  if (!listener_watch_) accept_calls();
  List<Process, Hub> waiting;
  waiting.swap(deferred_);
  bool progress = false;
  while (!waiting.empty()) {
    const std::shared_ptr<Process> process = waiting.take_front().shared_from_this();
    const std::uint64_t sent = process->letters_sent;
    if (!process->sockets.empty()) {
      watch(*process);
      flush(*process);
    } else if (!process->needed()) {
      processes_.erase(process->id);
    } else {
      try {
        dial(*process);
      } catch (const std::exception&) {
        defer(*process);
      }
    }
    progress = progress || process->letters_sent != sent;
  }

  retry_due_ = false;
  if (deferred_.empty() && listener_watch_) {
    retry_delay_ = kShortestRetry;
  } else {
    retry_delay_ = std::clamp(progress ? retry_delay_ / 2 : retry_delay_ * 2, kShortestRetry, kLongestRetry);
    retry_later();
  }
  tidy_later();
}

void Hub::tidy_later() noexcept {
  if (!std::exchange(tidy_due_, true)) tidy_timer_->start(kIdleSocketTime);
}

void Hub::tidy() noexcept {
  tidy_due_ = false;
  for (const auto& [id, process] : processes_) {
    if (process->needed()) continue;
    // Not close(): a message that is already on its way must still be read. Later ones fail at the sender.
    if (process->sockets.empty()) {
      defer(*process);
    } else {
      shutdown(process->sockets.back().get(), SHUT_RDWR);
    }
  }
}

}  // namespace weft::shm
