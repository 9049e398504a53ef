// What the control thread and the caller's thread share about one peer.
#pragma once

#include <boost/intrusive/set_hook.hpp>

#include "fi/control.hpp"
#include "verbs/lane.hpp"
#include "verbs/wire.hpp"

namespace weft::verbs {

/// Why a connection ended. It holds no string, so that recording it cannot fail.
struct Failure {
  /// A positive FI_* value.
  int error = 0;
  const char* what = "";
  /// The driver's word on it, or null.
  const char* detail = nullptr;
  /// False if another connection would be no use.
  bool peer_may_answer = true;
};

/// Under the control lock, but for what Lane says of itself.
struct Connection {
  enum class State : std::uint8_t {
    /// We have not heard from the peer.
    calling,
    /// Our queue pair is connected, but the peer's may not be, so we must not send yet.
    answering,
    established,
    /// Its queue pairs are halted. The caller's thread will report and remove it.
    broken,
  };
  using SetHook =
      boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>,
                                        boost::intrusive::optimize_size<true>>;

  Connection(const Address& address, const Route& way, std::uint64_t number, std::uint32_t first_request)
      : messages(*this, first_request), peer(address), route(way), serial(number) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  Lane messages;
  /// For our one-sided operations on the application's keys. Made on first use.
  std::unique_ptr<Lane> application;
  /// Where the peer's arrive.
  PairHandle target;
  /// An access error ends a round, and the next has new queue pairs at both ends.
  std::uint32_t round = 0;
  std::uint32_t peer_round = 0;

  const Address peer;
  Route route;
  const std::uint64_t serial;
  std::uint64_t peer_serial = 0;
  State state = State::calling;
  /// Whether our host asked for it.
  bool wanted = false;
  /// When broken: the queue pair will take no more buffers from the shared receive queue.
  bool receives_ended = false;
  /// When broken: the adapter has had time enough to report on it.
  bool overdue = false;
  Failure failure;

  std::uint32_t tries = 0;
  /// The sum of the waits between tries. Time in which this process was stopped does not count.
  Control::Clock::duration waited{};
  Control::Clock::time_point due;

  SetHook by_peer;
  SetHook by_due;
  ListHook news;
};

}  // namespace weft::verbs
