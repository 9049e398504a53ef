#include "loan.hpp"

#include <sched.h>
#include <sys/uio.h>

#include <cerrno>

#include "base/hash.hpp"
#include "peer_activity.hpp"

namespace weft::shm {
namespace {

constexpr std::size_t receivers_part(std::size_t size) { return whole_lines(size / 2); }

/// Returns the verdict that stands: this one, unless there was one already.
Verdict give(std::atomic_ref<Verdict> place, Verdict verdict) noexcept {
  Verdict earlier = Verdict::open;
  return place.compare_exchange_strong(earlier, verdict) ? verdict : earlier;
}

bool give(LoanAnswer& answer, Position loan, Verdict verdict) noexcept {
  std::uint64_t earlier = LoanAnswer::word_for(loan, Verdict::open);
  answer.word.compare_exchange_strong(earlier, LoanAnswer::word_for(loan, verdict));
  return answer.word.load() == LoanAnswer::word_for(loan, Verdict::done);
}

std::uint64_t ticks(Clock::time_point time) noexcept {
  return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

/// Later, the peer could have died and left its pid to another process.
bool is_fresh(std::uint64_t offered_at) noexcept {
  return ticks(Clock::now()) - offered_at < ticks(Clock::time_point(kLongestLoan));
}

LoanOutcome outcome_of_copy(ssize_t result, std::size_t size) noexcept {
  if (result == static_cast<ssize_t>(size)) return LoanOutcome::delivered;
  return result >= 0 || errno == EFAULT || errno == ENOMEM ? LoanOutcome::failed : LoanOutcome::forbidden;
}

Verdict verdict_on(LoanOutcome outcome) noexcept {
  return outcome == LoanOutcome::delivered ? Verdict::done : Verdict::failed;
}

}  // namespace

std::uint64_t fingerprint(Bytes message) noexcept {
  constexpr std::size_t kWords = 7;
  std::uint64_t print = mix(reinterpret_cast<std::uintptr_t>(message.data()), message.size());
  for (std::size_t number = 0; number != kWords; ++number) {
    std::uint64_t word = 0;
    std::memcpy(&word, &message[message.size() / kWords * number], sizeof word);
    print = mix(print, word);
  }
  return print;
}

Lending::Lending(RingWriter& ring, Head head, Bytes body, const LoanRules& rules) noexcept
    : ring_(ring),
      position_(ring.position()),
      body_(body),
      patience_(rules.patience(body.size())),
      verdict_(
          ring.write_loan(head, {reinterpret_cast<std::uintptr_t>(body.data()),
                                 static_cast<std::uint32_t>(body.size()), own_thread_id(), ticks(start_)})) {}

LoanOutcome Lending::complete(pid_t peer) noexcept {
  LoanOutcome outcome = LoanOutcome::failed;
  if (await_taking() && is_fresh(ticks(start_))) {
    const Bytes part = body_.subspan(receivers_part(body_.size()));
    const iovec source{const_cast<std::byte*>(part.data()), part.size()};
    const auto* const target = reinterpret_cast<const iovec*>(&ring_.loan_answer().target);
    outcome = outcome_of_copy(process_vm_writev(peer, &source, 1, target, 1, 0), part.size());
  }
  if (give(verdict_, verdict_on(outcome)) == Verdict::done && await_verdict()) return LoanOutcome::delivered;
  return outcome == LoanOutcome::forbidden ? outcome : LoanOutcome::failed;
}

bool Lending::await_taking() noexcept {
  Clock::time_point limit = start_ + patience_;
  for (Position consumed = ring_.consumed();;) {
    const std::uint64_t answer = ring_.loan_answer().word.load();
    if (answer == LoanAnswer::word_for(position_, Verdict::failed)) return false;
    if (answer == LoanAnswer::word_for(position_, Verdict::open) ||
        answer == LoanAnswer::word_for(position_, Verdict::done)) {
      return true;
    }
    // A receiver that is working through the frames before this one will soon be here.
    const Clock::time_point now = Clock::now();
    if (ring_.refresh() != consumed) limit = now + patience_;
    consumed = ring_.consumed();
    if (now >= limit) break;
  }
  ring_.stop_lending();
  return false;
}

bool Lending::await_verdict() noexcept {
  // The receiver's part takes about as long as ours did.
  const Clock::time_point written = Clock::now();
  const Clock::time_point limit = written + (written - start_) + patience_;
  LoanAnswer& answer = ring_.loan_answer();
  while (answer.word.load() == LoanAnswer::word_for(position_, Verdict::open)) {
    if (Clock::now() < limit) continue;
    ring_.stop_lending();
    return give(answer, position_, Verdict::failed);
  }
  return answer.word.load() == LoanAnswer::word_for(position_, Verdict::done);
}

Borrowing::Borrowing(RingReader& ring, std::size_t frame_size, const LoanTerms& terms, pid_t peer,
                     const LoanRules& rules) noexcept
    : Loan(terms.size),
      answer_(ring.loan_answer()),
      position_(ring.position()),
      terms_(terms),
      senders_verdict_(ring.loan_verdict(frame_size)),
      peer_(peer),
      rules_(rules) {}

bool Borrowing::copy_to(std::byte* to) noexcept {
  if (terms_.verdict != Verdict::open || !is_fresh(terms_.offered_at)) return false;
  taken_ = true;
  const std::size_t part = receivers_part(size);
  answer_.target.start.store(reinterpret_cast<std::uintptr_t>(to + part), std::memory_order_relaxed);
  answer_.target.size.store(size - part, std::memory_order_relaxed);
  // Pairs with Lending::await_taking, and publishes the target.
  answer_.word.store(LoanAnswer::word_for(position_, Verdict::open), std::memory_order_release);

  const iovec target{to, part};
  const iovec source{reinterpret_cast<void*>(terms_.start), part};
  const LoanOutcome read = outcome_of_copy(process_vm_readv(peer_, &target, 1, &source, 1, 0), part);
  const bool done =
      give(answer_, position_, is_fresh(terms_.offered_at) ? verdict_on(read) : Verdict::failed);
  const bool delivered = await_verdict() && done;
  outcome_ = delivered || read == LoanOutcome::forbidden ? read : LoanOutcome::failed;
  return delivered;
}

bool Borrowing::await_verdict() noexcept {
  // There is no timeout, because nothing can stop a write that has begun.
  for (const Clock::time_point start = Clock::now();;) {
    const Verdict verdict = senders_verdict_.load();
    if (verdict == Verdict::done || verdict == Verdict::failed) return verdict == Verdict::done;
    const Clock::duration waited = Clock::now() - start;
    if (waited >= rules_.patience(size)) sched_yield();
    if (waited < kSlowLoan) continue;
    // The kernel reads the target as the sender's call begins. So a sender that is halted from now on has
    // either finished that call, or will write nothing in it.
    answer_.target.size.store(0);
    if (is_halted(peer_, terms_.thread)) return give(senders_verdict_, Verdict::failed) == Verdict::done;
  }
}

LoanOutcome Borrowing::finish() noexcept {
  if (taken_) {
    answer_.target.size.store(0, std::memory_order_relaxed);  // in case the sender is faulty
  } else {
    answer_.word.store(LoanAnswer::word_for(position_, Verdict::failed));
  }
  return outcome_;
}

}  // namespace weft::shm
