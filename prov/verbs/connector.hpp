// Sets connections up and takes them down, on the control thread.
//
// The caller sends `request`, the other end connects its queue pair and sends `accept`, and the caller
// connects its own and sends `confirm`. When two call at once, each takes the other's request as if it had
// not called, but with the queue pair that it has already offered, and each one's `accept` confirms the
// other's.
#pragma once

#include <boost/intrusive/set.hpp>
#include <map>

#include "verbs/attention.hpp"
#include "verbs/connection.hpp"
#include "verbs/mailbox.hpp"
#include "verbs/queues.hpp"
#include "verbs/sender.hpp"

namespace weft::verbs {

/// Owns the connections. Every call needs the control lock.
class Connector {
 public:
  /// Takes the arguments of Connection's constructor.
  using Factory =
      std::function<std::unique_ptr<Connection>(const Address&, const Route&, std::uint64_t, std::uint32_t)>;

  Connector(const LinkContext& context, Device& device, const Port& port, const Plan& plan, Queues& queues,
            const Sender& sender, Attention& attention, Factory factory);
  /// Tells the peers. Takes the control lock itself.
  ~Connector();

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  void start(const Address& self);

  /// Begins a connection, or returns one that the peer has begun. Throws if the peer is out of reach.
  [[nodiscard]] Connection& call(const Address& peer);
  /// Begins a round for `connection.application`, which is held and has no queue pair.
  void call_application(Connection& connection) noexcept;
  /// For any proof that the peer's queue pair is connected.
  void establish(Connection& connection) noexcept;
  /// Breaks it, if it is not broken yet, and sends the peer `notice`.
  void fail(Connection& connection, const Failure& failure,
            std::optional<Letter::Kind> notice = Letter::Kind::broken) noexcept;
  void remove(Connection& connection) noexcept;

  /// Asks the caller's thread to look at a connection.
  void report(Connection& connection) noexcept;
  [[nodiscard]] Connection* take_news() noexcept;
  [[nodiscard]] Lane* take_unindexed() noexcept;
  /// Whether an earlier connection with the same peer has not been removed yet.
  [[nodiscard]] bool has_predecessor(Connection& connection) noexcept;

 private:
  using Key = std::pair<EndpointId, std::uint64_t>;
  struct KeyOf {
    using type = Key;
    Key operator()(const Connection& connection) const noexcept {
      return {connection.peer.id, connection.serial};
    }
  };
  struct DueOf {
    using type = Control::Clock::time_point;
    type operator()(const Connection& connection) const noexcept { return connection.due; }
  };
  template <Connection::SetHook Connection::*Hook, typename Order>
  using Index = boost::intrusive::multiset<
      Connection, boost::intrusive::member_hook<Connection, Connection::SetHook, Hook>,
      boost::intrusive::key_of_value<Order>, boost::intrusive::constant_time_size<false>>;

  // connector.cpp: connections, their timers, and the device's events
  Connection& add(const Address& peer, const Route& route);
  /// The one that is not broken.
  [[nodiscard]] Connection* find(EndpointId peer) noexcept;
  void schedule(Connection& connection, Control::Clock::duration delay) noexcept;
  void set_timer() noexcept;
  void on_timer() noexcept;
  void on_due(Connection& connection) noexcept;
  void on_event(const ibv_async_event& event) noexcept;
  void follow_port() noexcept;
  void fail_all(const Failure& failure) noexcept;

  // handshake.cpp: letters
  void on_letter(const Letter& letter);
  void on_request(const Letter& letter, Connection* connection);
  void on_accept(const Letter& letter, Connection* connection) noexcept;
  void on_application_request(const Letter& letter, Connection& connection) noexcept;
  void on_application_accept(const Letter& letter, Connection& connection) noexcept;
  void on_notice(const Letter& letter, Connection* connection) noexcept;
  void remember_move(const Letter& letter);
  /// Sends the letter that the connection's state calls for.
  void offer(Connection& connection) noexcept;
  void send(const Connection& connection, Letter::Kind kind) noexcept;
  void turn_away(const Letter& letter, Letter::Kind kind) noexcept;
  /// Runs `step`, which makes or connects a queue pair. If it throws, fails the connection and returns false.
  template <typename Step>
  bool attempt(Connection& connection, Step step) noexcept;
  void create_pair(Lane& lane, PairRole role);
  void connect_pair(const Connection& connection, ibv_qp* pair, const Letter& letter);
  bool connect_messages(Connection& connection, const Letter& letter) noexcept;
  void post_held(Lane& lane) noexcept;
  [[nodiscard]] PairEnd end_of(const Connection& connection, const ibv_qp* pair) const noexcept;

  Control& control_;
  Control::Clock::duration timeout_;
  Device& device_;
  Port port_;
  Queues& queues_;
  const Sender& sender_;
  Attention& attention_;
  Factory factory_;
  Mailbox mailbox_;
  Address self_;
  std::uint64_t last_serial_ = 0;
  /// Set once the adapter or one of our shared queues has failed for good.
  std::optional<Failure> fatal_;

  Index<&Connection::by_peer, KeyOf> connections_;
  Index<&Connection::by_due, DueOf> schedule_;
  List<Connection, &Connection::news> news_;
  List<Lane, &Lane::unindexed> unindexed_;
  /// The peers' ends of the latest connections to break, so that a late copy of a request starts nothing.
  std::array<Key, 64> ended_{};
  std::size_t endings_ = 0;
  /// Peers whose port has changed since they made their address.
  std::map<EndpointId, Route> moved_;

  Control::Clock::time_point burst_end_;
  unsigned burst_left_ = 0;
  std::unique_ptr<Control::Timer> timer_;
  std::optional<Device::Listener> listener_;
};

}  // namespace weft::verbs
