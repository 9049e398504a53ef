// The lives of one endpoint's channels: set-up, closure, and telling the host of both.
#pragma once

#include <map>
#include <mutex>

#include "hub.hpp"
#include "poller.hpp"

namespace weft::shm {

/// The control thread changes a channel's state and queues it as news. report() passes that on to the host,
/// and is the only place where a channel is freed while the endpoint lives.
///
/// Made and destroyed under the control lock. Its other calls take that lock themselves.
class ChannelTable final : Hub::Client {
 public:
  ChannelTable(const LinkContext& context, Hub& hub, Segment& segment, Poller& poller);
  ~ChannelTable();

  void start(const Address& self);
  Channel& connect(const Address& peer);
  [[nodiscard]] bool drained() noexcept;

  /// Sequentially consistent for the same reason as the Doorbell. The news itself is read under the lock.
  [[nodiscard]] bool has_news() const noexcept { return has_news_.load(); }
  void report() noexcept;

 private:
  struct Entry final : PolledChannel, Hook<ChannelTable> {
    Entry(ChannelTable& owning, const Hub::Route& way, const Address& address, Hub::Letter last_letter);

    void on_stopped(Ending why) noexcept override;
    void on_full() noexcept override { table.poller_.block(*this); }
    void wake_peer() noexcept override;

    ChannelTable& table;
    const Hub::Route route;
    const Address peer;
    /// Set before attach().
    std::uint64_t peer_wake_id = 0;

    // The rest is under the control lock.
    Hub::Letter farewell;
    std::uint64_t hello_number = 0;
    Control::Clock::time_point deadline = Control::Clock::time_point::max();
    /// connect() has returned it.
    bool requested = false;
    /// The peer's hello or refusal has come.
    bool answered = false;
    Slot peer_slot = 0;
    bool attached = false;
    Ending ending;
    /// The host has been told of the ending, and the farewell is posted.
    bool finished = false;
    /// The peer will not read our ring or pool again. Until then neither may be reused.
    bool released = false;
  };
  /// By peer, and for each peer oldest first.
  using Entries = std::multimap<EndpointId, std::unique_ptr<Entry>>;

  void on_message(const Hub::Route& route, const Message& message, int segment) override;
  void on_failure(const Hub::Route& route, Ending ending) noexcept override;
  void on_hello(const Hub::Route& route, const Message& hello, int segment);

  /// The oldest channel with that peer for which `wanted` holds, or null.
  template <typename Predicate>
  Entry* find(const Hub::Route& route, EndpointId peer, Predicate wanted) noexcept;
  Entry& add(const Hub::Route& route, const Address& peer);
  void end(Entry& entry, Ending ending, bool released) noexcept;
  void announce(Entry& entry) noexcept;
  void expire() noexcept;

  void report(Entry& entry, std::unique_lock<Control>& lock) noexcept;
  void report_closure(Entry& entry, Ending ending, pid_t pid) noexcept;
  void erase(Entry& entry) noexcept;

  std::atomic<bool> has_news_{false};
  const LinkContext context_;
  Hub& hub_;
  Segment& segment_;
  Poller& poller_;
  Pool pool_;
  LoanRules loan_rules_;
  Address self_;
  List<Entry, ChannelTable> news_;
  Entries entries_;
  bool expiry_due_ = false;
  std::unique_ptr<Control::Timer> expiry_timer_;
};

}  // namespace weft::shm
