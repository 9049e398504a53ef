// A process's one set of sockets, which carries set-up messages for all its endpoints.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "ending.hpp"
#include "fi/control.hpp"
#include "lists.hpp"
#include "sockets.hpp"

namespace weft::shm {

/// Messages between two processes arrive once and in order. A socket is only their present vehicle: either
/// side may hang up, and whoever still needs the other calls again. A process is dead when nobody listens.
///
/// Everything here needs the control lock, except where noted.
class Hub {
  struct Process;

 public:
  /// A message with its place in a queue, so that posting it cannot fail.
  class Letter {
   public:
    explicit Letter(const Message& message, std::shared_ptr<const Descriptor> attachment = nullptr)
        : node_{{message, std::move(attachment)}} {}
    Message& message() noexcept { return node_.front().message; }

   private:
    friend Hub;
    struct Content {
      Message message;
      std::shared_ptr<const Descriptor> attachment;
    };
    std::list<Content> node_;
  };

  /// The way to one process. While there is one, that process is watched.
  class Route {
   public:
    Route(Hub& hub, std::shared_ptr<Process> process) noexcept;
    Route(const Route& other) noexcept : Route(other.hub_, other.process_) {}
    Route& operator=(const Route&) = delete;
    ~Route();

    /// Returns a number for has_left().
    std::uint64_t post(Letter letter) const noexcept;
    /// Whether that letter would arrive even if this process ended now.
    [[nodiscard]] bool has_left(std::uint64_t letter) const noexcept;
    /// Has an error once the process is known to be out of reach for good.
    [[nodiscard]] Ending death() const noexcept;
    [[nodiscard]] pid_t pid() const noexcept;

    friend bool operator==(const Route& one, const Route& other) { return one.process_ == other.process_; }

   private:
    Hub& hub_;
    std::shared_ptr<Process> process_;
  };

  /// An endpoint.
  class Client {
   public:
    /// `segment` is the descriptor that came with a hello. If this throws, the message comes again later.
    virtual void on_message(const Route& route, const Message& message, int segment) = 0;
    /// The process has died or has broken the protocol.
    virtual void on_failure(const Route& route, Ending ending) noexcept = 0;

   protected:
    ~Client() = default;
  };

  explicit Hub(Control& control);

  /// Needs no lock.
  [[nodiscard]] LocalAddress address() const noexcept { return address_; }
  /// For send_wake_up(). Needs no lock.
  [[nodiscard]] const Descriptor& wake_sender() const noexcept { return wake_sender_; }

  void add(EndpointId id, Client& client) { clients_[id] = &client; }
  void remove(EndpointId id) noexcept { clients_.erase(id); }

  /// Throws if `peer` is on another host or belongs to another user.
  Route reach(LocalAddress peer);

 private:
  struct Process : Hook<Hub>, std::enable_shared_from_this<Process> {
    ProcessId id = 0;
    pid_t pid = 0;
    std::size_t routes = 0;
    Ending death;
    std::list<Letter::Content> outbox;
    std::uint64_t letters_sent = 0;
    /// Oldest first. All but the last have been hung up, and are kept until they have been read.
    std::list<Descriptor> sockets;
    /// Of the first socket.
    std::unique_ptr<Control::Subscription> watch;

    [[nodiscard]] bool needed() const noexcept { return routes != 0 || !outbox.empty(); }
  };

  Process& process_for(ProcessId id);
  /// Returns false if callers may still be waiting.
  bool accept_calls() noexcept;
  void adopt(Call call);
  void dial(Process& process);
  void watch_listener();
  void watch(Process& process) noexcept;
  void read(Process& process) noexcept;
  void deliver(Process& process, const Message& message, int attachment);
  void deliver_own_letters() noexcept;
  void flush(Process& process) noexcept;
  void fail(Process& process, Ending ending) noexcept;
  void bury(Process& process, Ending ending) noexcept;

  void defer(Process& process) noexcept;
  void retry_later() noexcept;
  void retry() noexcept;
  void tidy_later() noexcept;
  void tidy() noexcept;

  Control& control_;
  const LocalAddress address_;
  const Descriptor wake_sender_ = datagram_socket();
  const Descriptor listener_;
  std::unordered_map<EndpointId, Client*> clients_;
  /// Processes that wait for retry().
  List<Process, Hub> deferred_;
  std::unordered_map<ProcessId, std::shared_ptr<Process>> processes_;
  /// Has no socket: its letters are delivered by a timer.
  const std::shared_ptr<Process> self_ = std::make_shared<Process>();

  /// The user has too many descriptors in flight, so no more are sent before the next retry().
  bool crowded_ = false;
  bool retry_due_ = false;
  bool tidy_due_ = false;
  std::chrono::milliseconds retry_delay_ = kShortestRetry;
  std::unique_ptr<Control::Timer> retry_timer_ = control_.timer([this] { retry(); });
  std::unique_ptr<Control::Timer> tidy_timer_ = control_.timer([this] { tidy(); });
  std::unique_ptr<Control::Timer> own_letters_timer_ = control_.timer([this] { deliver_own_letters(); });
  std::unique_ptr<Control::Subscription> listener_watch_;
};

}  // namespace weft::shm
