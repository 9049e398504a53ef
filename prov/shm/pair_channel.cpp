#include "pair_channel.hpp"

#include <rdma/fi_errno.h>

namespace weft::shm {
namespace {

constexpr Ending kBadEntry{FI_EIO, "wrote a frame with an impossible size or place"};
constexpr Ending kBadProgress{FI_EIO, "claims to have consumed an impossible part of our ring"};

unsigned weight_of(std::size_t size) noexcept { return size > kMaxRingFrame ? kPoolFrameWeight : 1; }

void prefetch(Bytes frame) noexcept {
  const std::size_t size = std::min(frame.size(), kPrefetchBytes);
  for (std::size_t offset = kLine; offset < size; offset += kLine) __builtin_prefetch(&frame[offset]);
  __builtin_prefetch(&frame[size - 1]);
}

}  // namespace

PairChannel::PairChannel(Segment& segment, Pool& pool, LoanRules& loan_rules)
    : own_ring_(segment),
      writer_(own_ring_.ring()),
      lease_(pool, writer_),
      shuttles_(own_ring_.shuttles(), pool.launchers),
      loan_rules_(loan_rules) {
  max_body = kMaxPoolBody;
}

bool PairChannel::send(Head head, Bytes body, Urgency urgency) noexcept {
  if (!writer_.try_write_line(head, body)) return send_with_care(head, body, urgency);
  if (writer_.needs_doorbell()) [[unlikely]]
    notify_peer();
  return true;
}

[[gnu::noinline]] bool PairChannel::send_with_care(Head head, Bytes body, Urgency urgency) noexcept {
  if (stopped_) return false;
  if (write(head, body, urgency)) [[likely]] {
    if (writer_.needs_doorbell()) notify_peer();
    return true;
  }
  writer_.corrupt() ? give_up(kBadProgress) : on_full();
  return false;
}

inline bool PairChannel::write(Head head, Bytes body, Urgency urgency) noexcept {
  const std::size_t size = body.size();
  if (size >= kLeastShuttleBody && size <= kMaxShuttleBody && shuttles_.available()) {
    if (!writer_.has_room(kWord, urgency)) return false;
    shuttles_.send(writer_, head, body);
    return true;
  }
  const bool streamed = size >= kLeastStreamedBody && writer_.streaming() && !lease_.writes_uncached();
  if (size > kMaxRingBody || (streamed && lease_.pool_is_roomy())) return write_to_pool(head, body, urgency);

  if (!writer_.has_room(head.size_bytes() + size, urgency)) return false;
  writer_.write(head, body);
  if (max_body == kMaxRingBody && size > kLeastMaxBody && lease_.pool_has_chunk()) max_body = kMaxPoolBody;
  return true;
}

bool PairChannel::write_to_pool(Head head, Bytes body, Urgency urgency) noexcept {
  if (body.size() > kMaxRingBody) {
    // While long frames cross, they are cut to fit the shuttles, and wait for the next poll to bring one.
    if (!lease_.writes_uncached() && waiting_frame_size() >= kMaxShuttleBody && shuttles_.in_use()) {
      frames_to_widen_ = kFramesToWiden;
      if (!all_consumed()) return false;
    } else if (frames_to_widen_ != 0) {
      --frames_to_widen_;
    }
  }

  const Pool::Lease::Outcome outcome = lease_.send(head, body, urgency);
  if (outcome == Pool::Lease::Outcome::pool_dry) {
    // Other peers hold the pool, perhaps for good. This one must not wait for them.
    max_body = kMaxRingBody;
    newly_narrowed_ = true;
  }
  if (outcome != Pool::Lease::Outcome::sent) return false;
  max_body = frames_to_widen_ != 0 ? kMaxShuttleBody : kMaxPoolBody;
  return true;
}

std::size_t PairChannel::waiting_frame_size() const noexcept {
  if (!open_) return 0;
  const std::uint64_t word = reader_.link_word();
  return reader_.is_new(word) ? size_in(word >> 32) : 0;
}

bool PairChannel::can_lend(Bytes body) const noexcept {
  return body.size() >= kLeastLoan && writer_.loans_wanted() && open_ && !stopped_ && loan_partner_ != 0;
}

bool PairChannel::would_lend(Bytes message) noexcept {
  if (message.size() < kLeastLoan) return false;
  // A sender that goes on to write the buffer must first take back the lines that the receiver has read. That
  // costs more than the loan saved, and no timing of the loan shows it.
  const std::uint64_t print = fingerprint(message);
  const bool unchanged = std::exchange(last_fingerprint_, print) == print;
  return (unchanged || loan_rules_.use == LoanRules::Use::always) && can_lend(message);
}

bool PairChannel::lend(Head head, Bytes body) noexcept {
  if (!can_lend(body) || !writer_.has_room(head.size_bytes() + sizeof(LoanTerms), Urgency::ordinary))
    return false;
  Lending loan(writer_, head, body, loan_rules_);
  if (writer_.needs_doorbell()) notify_peer();
  const LoanOutcome outcome = loan.complete(loan_partner_);
  if (outcome == LoanOutcome::forbidden) loan_partner_ = 0;
  return outcome == LoanOutcome::delivered;
}

bool PairChannel::may_have_room() noexcept {
  return newly_narrowed_ || writer_.refresh() != consumed_at_refusal_ || writer_.corrupt();
}

void PairChannel::receive(LinkHost& host, unsigned budget) noexcept {
  unsigned spent = 0;
  for (std::uint64_t word = reader_.link_word(); reader_.is_new(word) && !stopped_;
       word = reader_.link_word()) {
    const auto label = static_cast<std::uint32_t>(word >> 32);
    if (label >= kWord && label <= kMaxLineFrame) [[likely]] {
      host.on_frame(*this, {reader_.frame(), label});
      reader_.advance_line();
      awaited_lines_ = 0;
      ++spent;
    } else {
      spent += receive_long(host, label);
    }
    if (spent >= budget) break;
  }
  frames_received_ += spent;
  writer_.end_burst();
  if (reader_.should_publish()) publish();
}

[[gnu::noinline]] unsigned PairChannel::receive_long(LinkHost& host, std::uint32_t label) noexcept {
  const std::size_t size = size_in(label);
  awaited_lines_ = 0;
  if (size >= kLeastShuttleBody) shuttles_.note_long_frame();
  if (size < kWord) return refuse_entry();
  if ((label & kInPool) != 0) return receive_from_pool(host, size);
  if ((label & kInShuttle) != 0) return receive_from_shuttle(host, size);
  if (size > kMaxRingFrame) return refuse_entry();
  if ((label & kOnLoan) != 0) return receive_loan(host, size);

  const Bytes frame(reader_.frame(), size);
  prefetch(frame);
  host.on_frame(*this, frame);
  reader_.advance(size);
  if (size <= kLargestAwaitedFrame) awaited_lines_ = static_cast<unsigned>((kWord + size - 1) / kLine);
  return 1;
}

unsigned PairChannel::receive_from_pool(LinkHost& host, std::size_t size) noexcept {
  const std::uint64_t offset = reader_.reference();
  if (size > kMaxPoolFrame || offset > kPoolBytes - size || offset % kWord != 0) return refuse_entry();
  if (!peer_pool_mapped_) [[unlikely]] {
    peer_pool_mapped_ = peer_.front.extend(kPoolOffset + kPoolBytes);
    if (!peer_pool_mapped_) {
      give_up({FI_ENOMEM, "has a pool that this process has no room to map"});
      return 0;
    }
  }

  const Bytes frame(peer_.front.data() + kPoolOffset + offset, size);
  prefetch(frame);
  prefetch_next_pool_frame();
  deliver_long(host, frame);
  reader_.advance(kWord);
  publish();
  return weight_of(size);
}

unsigned PairChannel::receive_from_shuttle(LinkHost& host, std::size_t size) noexcept {
  const std::uint64_t place = reader_.reference();
  const std::optional<Shuttles::Arrival> arrival = shuttles_.find(place, size);
  if (!arrival || place % kWord != 0) return refuse_entry();
  prefetch(arrival->frame);
  deliver_long(host, arrival->frame);
  shuttles_.keep(*arrival);
  reader_.advance(kWord);
  publish();
  return weight_of(size);
}

inline void PairChannel::deliver_long(LinkHost& host, Bytes frame) noexcept {
  if (!judge_.wants_sample(frame.size())) [[likely]]
    return host.on_frame(*this, frame);
  const Clock::time_point start = Clock::now();
  host.on_frame(*this, frame);
  const Clock::time_point end = Clock::now();
  judge_.note_frame(frame.size(), start, end);
  ask_for_loans(end);
}

[[gnu::noinline]] unsigned PairChannel::receive_loan(LinkHost& host, std::size_t size) noexcept {
  if (size < kWord + sizeof(LoanTerms) || size % kWord != 0) return refuse_entry();
  const Bytes head(reader_.frame(), size - sizeof(LoanTerms));
  LoanTerms terms{};
  std::memcpy(&terms, head.data() + head.size(), sizeof terms);
  if (terms.size < kLeastLoan || terms.size > kLargestLoan) return refuse_entry();

  const Clock::time_point start = Clock::now();
  const bool welcome = loan_partner_ != 0 && judge_.welcomes(start);
  Borrowing loan(reader_, size, terms, loan_partner_, loan_rules_);
  if (welcome) host.on_loan(*this, head, loan);
  const LoanOutcome outcome = loan.finish();
  if (outcome == LoanOutcome::forbidden) loan_partner_ = 0;

  const Clock::time_point end = Clock::now();
  if (welcome) judge_.note_loan(terms.size, start, end, outcome == LoanOutcome::delivered);
  ask_for_loans(end);
  reader_.advance(size);
  publish();
  return kPoolFrameWeight;
}

void PairChannel::ask_for_loans(Clock::time_point now) noexcept {
  reader_.want_loans(loan_partner_ != 0 && judge_.welcomes(now));
}

unsigned PairChannel::refuse_entry() noexcept {
  give_up(kBadEntry);
  return 0;
}

/// Its first lines then arrive while the present frame is being copied.
void PairChannel::prefetch_next_pool_frame() const noexcept {
  RingReader next = reader_;
  next.advance(kWord);
  const std::uint64_t word = next.link_word();
  if (!next.is_new(word) || (word >> 32 & kInPool) == 0) return;
  next.prefetch(1);
  const std::uint64_t offset = std::min<std::uint64_t>(next.reference(), kPoolBytes - kPrefetchBytes);
  prefetch({peer_.front.data() + kPoolOffset + offset, kPrefetchBytes});
}

void PairChannel::publish() noexcept {
  if (reader_.publish()) ring_doorbell();
}

[[gnu::noinline]] void PairChannel::notify_peer() noexcept {
  // Pairs with attach(): either it sees the debt and our frame, or we see the peer's segment.
  if (open_ || (handover_.fetch_or(kDoorbellOwed, std::memory_order_acq_rel) & kAttached) != 0) {
    ring_doorbell();
  }
}

void PairChannel::ring_doorbell() noexcept {
  const Doorbell doorbell(peer_.front.data());
  doorbell.ring(peer_slot_);
  doorbell.fire([this] { wake_peer(); });
}

void PairChannel::attach(PeerSegment peer, Slot peer_slot, pid_t peer_pid) noexcept {
  peer_ = std::move(peer);
  peer_slot_ = peer_slot;
  loan_partner_ = loan_rules_.use != LoanRules::Use::never ? peer_pid : 0;
  // Pairs with notify_peer().
  if ((handover_.fetch_or(kAttached, std::memory_order_acq_rel) & kDoorbellOwed) != 0) ring_doorbell();
}

void PairChannel::open() noexcept {
  reader_ = RingReader(peer_.ring.ring());
  shuttles_.attach(peer_.ring.shuttles());
  open_ = true;
  if (loan_rules_.use == LoanRules::Use::always) ask_for_loans({});
}

void PairChannel::stop() noexcept {
  stopped_ = true;
  writer_.stop();
}

void PairChannel::detach() noexcept {
  if (open_) publish();  // so that the peer knows whether any frame was lost
  open_ = false;
  reader_ = {};
  peer_ = {};
}

void PairChannel::close() noexcept { give_up({FI_ECONNABORTED, "was given up by this endpoint", true}); }

void PairChannel::give_up(Ending ending) noexcept {
  if (stopped_) return;
  stop();
  on_stopped(ending);
}

}  // namespace weft::shm
