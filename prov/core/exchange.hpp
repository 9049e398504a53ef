// The link's protocol: channels over the provider's messages. Either the caller or the control thread drives
// it. Both queue what the framework must hear, and only poll() reports it.
#pragma once

#include <atomic>
#include <unordered_map>

#include "conversation.hpp"

namespace weft::core {

class Exchange {
 public:
  /// How much attention the caller should pay.
  enum class Pace : std::uint8_t { no_channels, idle, busy };

  Exchange(Domain& domain, const LinkContext& context);
  ~Exchange();

  // These take the domain's mutex.

  Channel& connect(const Address& peer);
  bool send(Conversation& channel, Head head, Bytes body, Urgency urgency) noexcept;
  bool start(Conversation& channel, Transfer& transfer) noexcept;
  void close(Conversation& channel) noexcept;
  void poll() noexcept;
  bool drained() noexcept;

  /// Relaxed, because the state that it hints at is read under the mutex.
  [[nodiscard]] Pace pace() const noexcept { return pace_.load(std::memory_order_relaxed); }
  [[nodiscard]] Conversation::Duration sweep_period() const noexcept { return sweep_period_; }

  /// Needs the control lock, and not the mutex.
  void stop_timer() noexcept { bundle_timer_.reset(); }

  // These need it held.

  void set_address(const Address& self) noexcept { self_ = self; }
  [[nodiscard]] Port& port() noexcept { return port_; }
  /// Drives the provider outside poll(). Returns whether anything happened.
  bool drive() noexcept;
  /// Looks after every channel's deadlines. To be called once in each sweep_period().
  void sweep() noexcept;
  /// Whether poll() has something to report, or "full" may have cleared since it last ran.
  [[nodiscard]] bool has_news() const noexcept { return news_; }
  /// Whether something waits for the provider to take it, which no descriptor announces.
  [[nodiscard]] bool blocked() const noexcept { return !blocked_.empty() || !ending_.empty(); }
  /// Whether a busy caller has polled since this was last asked.
  bool take_polled() noexcept { return std::exchange(polled_, false); }

 private:
  using State = Conversation::State;
  /// What becomes of a message that has arrived.
  enum class Frames : std::uint8_t {
    /// A frame is reported straight from its receive buffer.
    lent,
    copied,
    /// It stays in its buffer, unread, until the next drive.
    put_off,
  };
  enum class Outlook : std::uint8_t { peer_gone, peer_may_live };

  // exchange.cpp
  Conversation& make_channel(const Address& peer, std::uint64_t token);
  std::span<const Completion> begin_drive() noexcept;
  bool finish_drive(std::span<const Completion> completions, Frames frames) noexcept;
  /// If the completion brings a short frame that is next on the channel last heard from, accounts for all of
  /// it and returns its copy. Otherwise leaves it to dispatch().
  Bytes take_short_frame(const Completion& completion) noexcept;
  void finish_poll(std::span<const Completion> completions, std::unique_lock<std::mutex> guard) noexcept;
  bool dispatch(std::span<const Completion> completions, Frames frames) noexcept;
  bool take_completions(Frames frames) noexcept;
  void stir() noexcept;
  void report_frames(Item& item) noexcept;
  void report(Item& item) noexcept;
  void return_credit(Conversation& channel, std::size_t frame_size) noexcept;
  void retire(Item& item) noexcept;

  // sending.cpp
  /// Sends a small frame with no buffer, if nothing is in the way. Otherwise does nothing. The link's own
  /// messages never go this way, because their completions show whether the peer is there.
  bool inject(Conversation& channel, Head head, Bytes body, Urgency urgency) noexcept;
  bool accept(Conversation& channel, Head head, Bytes body, Urgency urgency) noexcept;
  /// Takes credit and a buffer with `room` for a payload that has `size` so far. Null means "full".
  Buffer* begin_message(Conversation& channel, std::size_t size, std::size_t room, Urgency urgency) noexcept;
  void submit(Buffer& buffer) noexcept;
  void flush(Conversation& channel) noexcept;
  bool flush_owed(Conversation& channel);
  bool flush_frames(Conversation& channel) noexcept;
  std::size_t write_payload(Conversation& channel, wire::Kind kind, std::byte* payload);
  bool post(Conversation& channel, Buffer& buffer, wire::Kind kind) noexcept;
  void retry_blocked() noexcept;
  void on_sent(Buffer& buffer, int error) noexcept;

  // bundling.cpp
  [[nodiscard]] bool may_bundle(const Conversation& channel) const noexcept;
  /// Counts a frame, and returns whether it is a later one of a burst.
  bool in_burst(Conversation& channel) const noexcept;
  enum class Bundled : std::uint8_t { no, yes, in_a_new_one };
  Bundled bundle(Conversation& channel, Head head, Bytes body) noexcept;
  void seal(Conversation& channel) noexcept;
  void seal_all() noexcept;
  void on_bundles_due() noexcept;

  // receiving.cpp
  void on_received(Buffer& buffer, std::size_t size, Frames frames) noexcept;
  void on_farewell(Conversation& channel) noexcept;
  void on_unknown_token(const wire::Message& message);
  void on_frame(Conversation& channel, const wire::Message& message, Buffer* lendable);
  void on_notice(Conversation& channel, const wire::Message& message);
  void on_welcome(Conversation& channel, const wire::Welcome& terms);
  void become_open(Conversation& channel) noexcept;

  // reading.cpp
  bool flush_reads(Conversation& channel);
  void on_read(Read& read, int error) noexcept;
  void on_lane(Conversation& channel, const wire::Lane& lane);
  void replace_lane() noexcept;

  // closing.cpp
  void end(Conversation& channel, int error, std::string_view what, Outlook outlook) noexcept;
  void end_for(Conversation& channel, const std::exception& failure) noexcept;
  void finish_endings() noexcept;
  void finish(Conversation& channel) noexcept;
  void watch_over(Conversation& channel) noexcept;
  /// Returns whether there is reason to doubt the peer.
  bool ping_if_due(Conversation& channel) noexcept;
  void probe(Conversation& channel) noexcept;
  void destroy(Conversation& channel) noexcept;

  Domain& domain_;
  LinkHost& host_;
  Control& control_;
  const Conversation::Duration timeout_;
  const Conversation::Duration sweep_period_;
  Address self_;

  std::atomic<Pace> pace_ = Pace::no_channels;
  unsigned quiet_polls_ = 0;
  bool polled_ = false;
  bool news_ = false;
  /// Reads that ended together are being reported, so their answers can share a message.
  bool answers_reads_ = false;
  std::size_t open_channels_ = 0;
  /// Receive buffers whose frames are being reported.
  std::size_t lent_ = 0;
  std::uint64_t last_serial_ = 0;
  Conversation* last_heard_ = nullptr;
  /// Only poll() touches it.
  alignas(std::uint64_t) std::array<std::byte, 64> short_frame_{};

  std::uint64_t drives_ = 0;
  /// Runs while a bundle may be open.
  std::unique_ptr<Control::Timer> bundle_timer_;
  /// When it fires, or the clock's epoch.
  Control::Clock::time_point bundles_due_;
  /// How often it has been set since it last found a bundle open.
  int punctual_rounds_ = 0;
  /// The credit's worth of frames that went into bundles since the timer last fired.
  int bundled_cost_ = 0;
  /// How many more frames of bursts go alone.
  unsigned bundling_pause_ = 0;

  std::unordered_map<std::uint64_t, Conversation> channels_;
  std::unordered_multimap<EndpointId, Conversation*> by_peer_;
  Items reports_;
  Items put_off_;
  Items open_bundles_;
  /// Openings that wait for the closures in `ending_`.
  Items accepting_;
  Conversations blocked_;
  Conversations ending_;
  /// Last, so that the provider lets go of reads before they are freed.
  Port port_;
};

}  // namespace weft::core
