#include "verbs/connector.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;
using Duration = Control::Clock::duration;
using State = Connection::State;

/// At most kBurst offers leave in any kBurstTime.
constexpr unsigned kBurst = 16;
constexpr Duration kBurstTime = 1ms;
constexpr Duration kFirstWait = 50ms;
constexpr Duration kLongestWait = 1s;
/// How long a halted queue pair waits for its last events. Soft-RoCE before Linux 6.5 sends none.
constexpr Duration kGrace = 250ms;

}  // namespace

Connector::Connector(const LinkContext& context, Device& device, const Port& port, const Plan& plan,
                     Queues& queues, const Sender& sender, Attention& attention, Factory factory)
    : control_(context.control),
      timeout_(context.peer_timeout),
      device_(device),
      port_(port),
      queues_(queues),
      sender_(sender),
      attention_(attention),
      factory_(std::move(factory)),
      mailbox_(device, port_, control_, plan.letters),
      timer_(control_.timer([this] { on_timer(); })) {
  port_.route.mailbox = mailbox_.number();
  port_.route.frame_size = plan.frame_size;
  listener_.emplace(device, control_, [this](const ibv_async_event& event) { on_event(event); });
}

Connector::~Connector() {
  const std::lock_guard guard(control_);
  listener_.reset();
  timer_.reset();
  for (const Connection& connection : connections_) {
    if (connection.state != State::broken && connection.messages.pair) send(connection, Letter::Kind::closed);
  }
  mailbox_.finish();
  connections_.clear_and_dispose(std::default_delete<Connection>());
}

void Connector::start(const Address& self) {
  self_ = self;
  mailbox_.listen([this](const Letter& letter) { on_letter(letter); });
}

Connection& Connector::add(const Address& peer, const Route& route) {
  const std::uint64_t serial = ++last_serial_;
  Connection& connection =
      *factory_(peer, route, serial, static_cast<std::uint32_t>(mix(self_.id, serial))).release();
  connections_.insert(connection);
  return connection;
}

Connection* Connector::find(EndpointId peer) noexcept {
  auto next = connections_.upper_bound(Key{peer, UINT64_MAX});
  if (next == connections_.begin()) return nullptr;
  Connection& latest = *--next;
  return latest.peer.id == peer && latest.state != State::broken ? &latest : nullptr;
}

bool Connector::has_predecessor(Connection& connection) noexcept {
  auto place = connections_.iterator_to(connection);
  return place != connections_.begin() && (--place)->peer.id == connection.peer.id;
}

Connection& Connector::call(const Address& peer) {
  if (fatal_) refuse(fatal_->error, "{}: {}: {}", port_.name(), fatal_->what, fatal_->detail);
  Connection* connection = find(peer.id);
  if (connection == nullptr) {
    const auto moved = moved_.find(peer.id);
    const Route route = moved != moved_.end() ? moved->second : Route::of(peer);
    if (peer.network_code != kLinkCode) refuse(FI_EHOSTUNREACH, "the peer does not use the verbs link");
    if (!route.well_formed()) refuse(FI_EINVAL, "the verbs part of the peer's address is malformed");
    if (const char* const cause = obstacle(port_.route, route)) {
      refuse(FI_EHOSTUNREACH, "{}, {}, cannot reach {}: {}", port_.name(), describe(port_.route),
             describe(route), cause);
    }
    connection = &add(peer, route);
    schedule(*connection, {});
  }
  connection->wanted = true;
  report(*connection);
  return *connection;
}

void Connector::call_application(Connection& connection) noexcept {
  ++connection.round;
  if (connection.state != State::established) return;  // establish() goes on
  connection.tries = 0;
  schedule(connection, {});
}

void Connector::establish(Connection& connection) noexcept {
  if (connection.state != State::answering) return;
  connection.state = State::established;
  connection.by_due.unlink();
  if (connection.application) call_application(connection);
  post_held(connection.messages);
}

void Connector::fail(Connection& connection, const Failure& failure,
                     std::optional<Letter::Kind> notice) noexcept {
  if (connection.state == State::broken) return;
  if (notice && (connection.messages.pair || connection.peer_serial != 0)) send(connection, *notice);
  connection.receives_ended = connection.state == State::calling;
  connection.state = State::broken;
  connection.failure = failure;
  if (connection.peer_serial != 0)
    ended_[endings_++ % ended_.size()] = {connection.peer.id, connection.peer_serial};
  halt(connection.messages.pair.get());
  halt(connection.target.get());
  if (connection.application) halt(connection.application->pair.get());
  schedule(connection, kGrace);
  report(connection);
}

void Connector::fail_all(const Failure& failure) noexcept {
  for (Connection& connection : connections_) fail(connection, failure);
}

void Connector::remove(Connection& connection) noexcept {
  const auto next = std::next(connections_.iterator_to(connection));
  if (next != connections_.end() && next->peer.id == connection.peer.id) report(*next);
  delete &connection;
}

void Connector::report(Connection& connection) noexcept {
  if (!connection.news.is_linked()) news_.push_back(connection);
  attention_.call();
}

Connection* Connector::take_news() noexcept {
  if (news_.empty()) return nullptr;
  Connection& connection = news_.front();
  news_.pop_front();
  return &connection;
}

Lane* Connector::take_unindexed() noexcept {
  if (unindexed_.empty()) return nullptr;
  Lane& lane = unindexed_.front();
  unindexed_.pop_front();
  return &lane;
}

void Connector::schedule(Connection& connection, Duration delay) noexcept {
  connection.by_due.unlink();
  connection.due = control_.now() + delay;
  schedule_.insert(connection);
  if (&*schedule_.begin() == &connection) set_timer();
}

void Connector::set_timer() noexcept {
  if (schedule_.empty()) return;
  const Control::Clock::time_point due = schedule_.begin()->due;
  timer_->start(std::max((burst_left_ == 0 ? std::max(due, burst_end_) : due) - control_.now(), Duration{}));
}

void Connector::on_timer() noexcept {
  const Control::Clock::time_point now = control_.now();
  if (now >= burst_end_) {
    burst_end_ = now + kBurstTime;
    burst_left_ = mailbox_.backlog() < kBurst ? kBurst : 0;
  }
  while (burst_left_ > 0 && !schedule_.empty() && schedule_.begin()->due <= now) {
    --burst_left_;
    on_due(*schedule_.begin());
  }
  set_timer();
}

void Connector::on_due(Connection& connection) noexcept {
  connection.by_due.unlink();
  if (connection.state == State::broken) {
    connection.overdue = true;
    return report(connection);
  }
  // An established peer that does not answer is stopped, not dead, for as long as its keepalives pass.
  const bool limited = connection.state != State::established && timeout_ != Duration{};
  if (limited && connection.waited >= timeout_) {
    return fail(connection, {FI_ETIMEDOUT, "set-up got no answer within the peer timeout"});
  }

  const Duration longest = limited ? std::min(kLongestWait, timeout_ / 16) : kLongestWait;
  Duration wait = std::min(kFirstWait * (1 << std::min(connection.tries++, 8U)), longest);
  // Ranks that started together, and lost their letters together, must not try again together.
  wait += wait * static_cast<int>(mix(self_.id + connection.serial, connection.tries) % 64) / 256;
  if (limited) wait = std::min(wait, timeout_ - connection.waited);
  connection.waited += wait;
  schedule(connection, wait);
  offer(connection);
}

void Connector::on_event(const ibv_async_event& event) noexcept {
  const char* const name = ibv_event_type_str(event.event_type);
  bool fatal = false;
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: {
      // Only pairs for messages have a context. An error on another is for its initiator to handle.
      const ibv_qp* const pair = event.element.qp;
      if (pair->send_cq != queues_.completions().get() || pair->qp_context == nullptr) return;
      Connection& connection = *static_cast<Connection*>(pair->qp_context);
      const bool last = event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
      fail(connection, {FI_ECONNABORTED, "the queue pair failed", last ? nullptr : name});
      if (last) connection.receives_ended = true;
      return report(connection);
    }
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
      if (event.element.port_num == port_.number) follow_port();
      return;
    case IBV_EVENT_CQ_ERR:
      fatal = event.element.cq == queues_.completions().get();
      break;
    case IBV_EVENT_SRQ_ERR:
      fatal = event.element.srq == queues_.receives();
      break;
    default:
      fatal = event.event_type == IBV_EVENT_DEVICE_FATAL;
  }
  if (!fatal) return;
  fatal_ = Failure{FI_EIO, "the adapter failed", name, false};
  fail_all(*fatal_);
}

void Connector::follow_port() noexcept {
  try {
    // A port that is down throws. Connections then live or die by their own retries, so a short outage is
    // free.
    Port port = Port::read(device_.context(), port_.number, port_.settings, &port_.route);
    port.route.mailbox = port_.route.mailbox;
    port.route.frame_size = port_.route.frame_size;
    const bool repartitioned = port.pkey_index != port_.pkey_index;
    const bool changed = repartitioned || port.gid_index != port_.gid_index || port.route != port_.route;
    port_ = std::move(port);
    if (!changed) return;
    // Queue pairs are tied to the old path. The notices tell the peers the new one.
    fail_all({FI_ECONNRESET, "the port's address, partition or MTU changed"});
    if (repartitioned) mailbox_.restart();
    warn("{} has changed to {}", port_.name(), describe(port_.route));
  } catch (const std::exception& error) {
    warn("{}", error.what());
  }
}

}  // namespace weft::verbs
