// The per-message path of a channel: two rings, and the sender's pool.
#pragma once

#include "doorbell.hpp"
#include "ending.hpp"
#include "loan.hpp"
#include "loan_judge.hpp"
#include "pool.hpp"
#include "segment.hpp"
#include "shuttles.hpp"

namespace weft::shm {

/// Belongs to the thread that calls the link, except where noted.
class PairChannel : public Channel {
 public:
  [[nodiscard]] bool send(Head head, Bytes body, Urgency urgency) noexcept final;
  [[nodiscard]] bool would_lend(Bytes message) noexcept final;
  [[nodiscard]] bool lend(Head head, Bytes body) noexcept final;
  void close() noexcept final;

  /// Called by the control thread, once, before open(). `peer_pid` is 0 if we cannot see it.
  void attach(PeerSegment peer, Slot peer_slot, pid_t peer_pid) noexcept;
  /// Allows the calls that receive.
  void open() noexcept;
  /// No more frames are accepted or delivered.
  void stop() noexcept;
  /// Ends our use of the peer's segment. Comes after stop().
  void detach() noexcept;

  [[nodiscard]] bool has_frame() noexcept {
    if (awaited_lines_ != 0 && (awaited_lines_ <= kEagerlyAwaitedLines || ++looks_ % 2 == 0)) {
      for (unsigned line = awaited_lines_; line != 0; --line) reader_.prefetch(line);
    }
    return reader_.is_new(reader_.link_word());
  }

  /// Delivers frames until they weigh `budget`.
  void receive(LinkHost& host, unsigned budget) noexcept;

  void set_hot(bool hot) noexcept { reader_.set_hot(hot); }

  /// Remembers the state in which send() has just said "full".
  void mark_refusal() noexcept { consumed_at_refusal_ = writer_.consumed(); }
  void forget_refusal() noexcept { newly_narrowed_ = false; }
  /// Whether trying again could help, since mark_refusal().
  [[nodiscard]] bool may_have_room() noexcept;
  /// See RingWriter::request_room.
  bool request_room() noexcept { return writer_.request_room(); }

  [[nodiscard]] Slot slot() const noexcept { return own_ring_.slot(); }
  [[nodiscard]] bool is_open() const noexcept { return open_; }
  [[nodiscard]] bool stopped() const noexcept { return stopped_; }
  [[nodiscard]] bool has_sent() const noexcept { return writer_.position() != 0; }
  [[nodiscard]] bool all_consumed() noexcept { return writer_.refresh() == writer_.position(); }
  /// Frames count by their weight. Wraps around.
  [[nodiscard]] unsigned frames_received() const noexcept { return frames_received_; }

  /// See Segment::OwnRing::recycle.
  void recycle_ring() noexcept { own_ring_.recycle(); }

 protected:
  PairChannel(Segment& segment, Pool& pool, LoanRules& loan_rules);
  ~PairChannel() = default;

  /// The channel has stopped itself, and its closure is to be reported.
  virtual void on_stopped(Ending ending) noexcept = 0;
  /// send() is about to say "full".
  virtual void on_full() noexcept = 0;
  /// Makes the peer's wait descriptor readable. Called by either thread.
  virtual void wake_peer() noexcept = 0;

 private:
  static constexpr unsigned kAttached = 1;
  static constexpr unsigned kDoorbellOwed = 2;

  bool send_with_care(Head head, Bytes body, Urgency urgency) noexcept;
  bool write(Head head, Bytes body, Urgency urgency) noexcept;
  [[nodiscard]] bool can_lend(Bytes body) const noexcept;
  bool write_to_pool(Head head, Bytes body, Urgency urgency) noexcept;
  /// Of the next frame from the peer, or 0 if there is none.
  [[nodiscard]] std::size_t waiting_frame_size() const noexcept;
  /// These return the frame's weight.
  unsigned receive_long(LinkHost& host, std::uint32_t label) noexcept;
  unsigned receive_from_pool(LinkHost& host, std::size_t size) noexcept;
  unsigned receive_from_shuttle(LinkHost& host, std::size_t size) noexcept;
  unsigned receive_loan(LinkHost& host, std::size_t size) noexcept;
  void deliver_long(LinkHost& host, Bytes frame) noexcept;
  void ask_for_loans(Clock::time_point now) noexcept;
  unsigned refuse_entry() noexcept;
  void prefetch_next_pool_frame() const noexcept;
  void publish() noexcept;
  void notify_peer() noexcept;
  void ring_doorbell() noexcept;
  void give_up(Ending ending) noexcept;

  Segment::OwnRing own_ring_;
  RingWriter writer_;
  RingReader reader_;
  unsigned frames_received_ = 0;
  /// Beyond the first.
  unsigned awaited_lines_ = 0;
  unsigned looks_ = 0;
  /// Pool frames until max_body is no longer that of a shuttle.
  unsigned frames_to_widen_ = 0;
  bool open_ = false;
  bool stopped_ = false;
  bool peer_pool_mapped_ = false;
  /// max_body was lowered since forget_refusal().
  bool newly_narrowed_ = false;
  Position consumed_at_refusal_ = 0;
  Pool::Lease lease_;
  Shuttles shuttles_;
  /// Settles who rings the doorbell for frames that are sent while the peer's hello is on its way.
  std::atomic<unsigned> handover_{0};
  PeerSegment peer_;
  Slot peer_slot_ = 0;
  /// 0 if there can be no loans with this peer.
  pid_t loan_partner_ = 0;
  /// Of the last message that was long enough to lend.
  std::uint64_t last_fingerprint_ = 0;
  LoanRules& loan_rules_;
  LoanJudge judge_{loan_rules_};
};

}  // namespace weft::shm
