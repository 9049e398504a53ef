// The Connector's letters: what each one makes happen.
#include <rdma/fi_errno.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "verbs/connector.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

using Kind = Letter::Kind;
using State = Connection::State;

constexpr std::size_t kMostMoved = std::size_t{1} << 16;
constexpr Failure kReplaced{FI_ECONNRESET, "the peer has connected anew"};

bool belongs(const Letter& letter, const Connection* connection) {
  return connection != nullptr && letter.your_serial == connection->serial &&
         letter.my_serial == connection->peer_serial;
}

Failure failure_for(Kind notice) {
  switch (notice) {
    case Kind::closed:
      return {FI_ECONNRESET, "the peer closed the connection", nullptr, false};
    case Kind::absent:
      return {FI_ECONNREFUSED, "the peer's endpoint no longer exists", nullptr, false};
    case Kind::refused:
      return {FI_ECONNREFUSED, "the peer could not set a queue pair up; its log says why"};
    default:
      return {FI_ECONNRESET, "the connection failed at the peer's end"};
  }
}

}  // namespace

template <typename Step>
bool Connector::attempt(Connection& connection, Step step) noexcept {
  int code = FI_ENOMEM;
  try {
    try {
      step();
      return true;
    } catch (const Error& error) {
      code = error.code();
      warn("{} on {}{}", error.what(), port_.name(), code == ENOMEM ? "; " + locked_memory_advice() : "");
    }
  } catch (const std::bad_alloc&) {
    code = FI_ENOMEM;
  }
  fail(connection, {code, "a queue pair could not be set up", fi_strerror(code)}, Kind::refused);
  return false;
}

PairEnd Connector::end_of(const Connection& connection, const ibv_qp* pair) const noexcept {
  // Adapters reuse queue pair numbers, so it is the sequence number that keeps out an earlier pair's packets.
  const std::uint32_t round = pair == connection.messages.pair.get() ? 0
                              : pair == connection.target.get()      ? connection.peer_round
                                                                     : connection.round;
  const std::uint64_t hash = mix(mix(self_.id, connection.serial), std::uint64_t{round} << 32 | pair->qp_num);
  return {pair->qp_num, static_cast<std::uint32_t>(hash) & kNumberMask};
}

void Connector::create_pair(Lane& lane, PairRole role) {
  if (lane.pair) return;
  lane.pair = queues_.create_pair(role, port_, role == PairRole::messages ? &lane.connection : nullptr);
  unindexed_.push_back(lane);
}

void Connector::connect_pair(const Connection& connection, ibv_qp* pair, const Letter& letter) {
  queues_.connect_pair(pair, end_of(connection, pair).first_psn, port_, connection.route, letter.pair,
                       mix(self_.id ^ connection.peer.id, 0));
}

bool Connector::connect_messages(Connection& connection, const Letter& letter) noexcept {
  connection.peer_serial = letter.my_serial;
  connection.route = letter.route;
  return attempt(connection, [&] {
    create_pair(connection.messages, PairRole::messages);
    connect_pair(connection, connection.messages.pair.get(), letter);
    connection.state = State::answering;
    report(connection);  // frames may come from now on
  });
}

void Connector::post_held(Lane& lane) noexcept {
  lane.connected = true;
  if (const int error = sender_.post_held(lane)) {
    fail(lane.connection, {FI_EIO, "ibv_post_send failed", fi_strerror(error)});
  }
  report(lane.connection);
}

void Connector::send(const Connection& connection, Kind kind) noexcept {
  Letter letter{.to = connection.peer.id,
                .from = self_,
                .route = port_.route,
                .my_serial = connection.serial,
                .your_serial = connection.peer_serial,
                .kind = kind};
  if (kind == Kind::request || kind == Kind::accept) {
    letter.pair = end_of(connection, connection.messages.pair.get());
  } else if (kind == Kind::application_request) {
    letter.pair = end_of(connection, connection.application->pair.get());
    letter.round = connection.round;
  } else if (kind == Kind::application_accept) {
    letter.pair = end_of(connection, connection.target.get());
    letter.round = connection.peer_round;
    letter.flush_address = address_of(device_.flush_word().data());
    letter.flush_key = device_.flush_word().remote_key();
  }
  mailbox_.send(connection.route, letter);
}

void Connector::turn_away(const Letter& letter, Kind kind) noexcept {
  // Whoever does not know our id must not learn it.
  mailbox_.send(letter.route, {.to = letter.from.id,
                               .from = kind == Kind::absent ? Address{.id = letter.to} : self_,
                               .route = port_.route,
                               .my_serial = letter.your_serial,
                               .your_serial = letter.my_serial,
                               .kind = kind});
}

void Connector::offer(Connection& connection) noexcept {
  if (connection.state == State::answering) return send(connection, Kind::accept);
  const bool calling = connection.state == State::calling;
  Lane& lane = calling ? connection.messages : *connection.application;
  if (attempt(connection, [&] { create_pair(lane, calling ? PairRole::messages : PairRole::initiator); })) {
    send(connection, calling ? Kind::request : Kind::application_request);
  }
}

void Connector::on_letter(const Letter& letter) {
  if (obstacle(port_.route, letter.route) != nullptr || letter.from.id == self_.id) return;
  if (letter.to != self_.id) {
    if (!letter.is_notice()) turn_away(letter, Kind::absent);
    return;
  }
  Connection* const connection = find(letter.from.id);
  if (letter.is_notice()) {
    on_notice(letter, connection);
  } else if (letter.kind == Kind::request) {
    on_request(letter, connection);
  } else if (letter.kind == Kind::accept) {
    on_accept(letter, connection);
  } else if (!belongs(letter, connection)) {
    turn_away(letter, Kind::broken);
  } else {
    establish(*connection);
    if (connection->state != State::established) return;
    if (letter.kind == Kind::application_request) on_application_request(letter, *connection);
    if (letter.kind == Kind::application_accept) on_application_accept(letter, *connection);
  }
  remember_move(letter);
}

void Connector::remember_move(const Letter& letter) {
  if (letter.kind == Kind::absent) return;
  if (letter.route == Route::of(letter.from)) {
    moved_.erase(letter.from.id);
    return;
  }
  if (moved_.size() == kMostMoved) moved_.erase(moved_.begin());
  moved_[letter.from.id] = letter.route;
}

void Connector::on_request(const Letter& letter, Connection* connection) {
  if (fatal_) return turn_away(letter, Kind::refused);
  if (std::find(ended_.begin(), ended_.end(), Key{letter.from.id, letter.my_serial}) != ended_.end()) {
    return turn_away(letter, Kind::broken);
  }
  if (connection != nullptr && connection->state != State::calling) {
    if (letter.my_serial == connection->peer_serial) send(*connection, Kind::accept);
    if (letter.my_serial <= connection->peer_serial) return;
    fail(*connection, kReplaced, std::nullopt);
    connection = nullptr;
  }
  if (connection == nullptr) connection = &add(letter.from, letter.route);
  if (!connect_messages(*connection, letter)) return;
  connection->tries = 0;
  connection->waited = {};
  on_due(*connection);
}

void Connector::on_accept(const Letter& letter, Connection* connection) noexcept {
  if (connection != nullptr && letter.your_serial == connection->serial) {
    if (connection->state == State::calling && !connect_messages(*connection, letter)) return;
    if (letter.my_serial > connection->peer_serial) fail(*connection, kReplaced, std::nullopt);
  }
  if (!belongs(letter, connection)) return turn_away(letter, Kind::broken);
  send(*connection, Kind::confirm);
  establish(*connection);
}

void Connector::on_application_request(const Letter& letter, Connection& connection) noexcept {
  if (letter.round == 0 || letter.round < connection.peer_round) return;
  const auto renew = [&] {
    connection.peer_round = letter.round;
    connection.target.reset();
    connection.target = queues_.create_pair(PairRole::target, port_, nullptr);
    connect_pair(connection, connection.target.get(), letter);
  };
  if (letter.round == connection.peer_round || attempt(connection, renew))
    send(connection, Kind::application_accept);
}

void Connector::on_application_accept(const Letter& letter, Connection& connection) noexcept {
  Lane* const lane = connection.application.get();
  if (lane == nullptr || !lane->pair || lane->connected || letter.round != connection.round) return;
  if (!attempt(connection, [&] { connect_pair(connection, lane->pair.get(), letter); })) return;
  connection.by_due.unlink();
  lane->flush_word = {letter.flush_address, letter.flush_key};
  post_held(*lane);
}

void Connector::on_notice(const Letter& letter, Connection* connection) noexcept {
  if (connection == nullptr) return;
  // Each serial that both ends know must agree, and at least one must be known.
  const bool names_ours = letter.your_serial != 0;
  const bool names_theirs = letter.my_serial != 0 && connection->peer_serial != 0;
  if ((names_ours && letter.your_serial != connection->serial) ||
      (names_theirs && letter.my_serial != connection->peer_serial) || (!names_ours && !names_theirs)) {
    return;
  }
  fail(*connection, failure_for(letter.kind), std::nullopt);
}

}  // namespace weft::verbs
