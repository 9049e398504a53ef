// A long body that is copied once, straight from the sender's buffer to the receiver's.
//
// The receiver says where the second part belongs, and reads the first while the sender writes that. Each end
// then gives a Verdict on its part, and the body is delivered if both are `done`. An end that can wait no
// longer gives the other's verdict, as `failed`. Both are inside a call throughout: nothing is written later,
// and what is read later is not used.
#pragma once

#include <sys/types.h>

#include "loan_rules.hpp"
#include "ring.hpp"

namespace weft::shm {

enum class LoanOutcome : std::uint8_t {
  delivered,
  failed,
  /// Failed, and the kernel will allow no copy with this peer.
  forbidden,
};

/// Of where a long message is, and of a few of its words.
std::uint64_t fingerprint(Bytes message) noexcept;

/// The sender's end.
class Lending {
 public:
  /// Writes the loan's entry. The ring must have room for the head and LoanTerms.
  Lending(RingWriter& ring, Head head, Bytes body, const LoanRules& rules) noexcept;

  /// Returns once the receiver has the body, or will never count on it.
  LoanOutcome complete(pid_t peer) noexcept;

 private:
  /// Returns whether the receiver has taken the loan.
  bool await_taking() noexcept;
  bool await_verdict() noexcept;

  RingWriter& ring_;
  const Position position_;
  const Bytes body_;
  const Clock::duration patience_;
  const Clock::time_point start_ = Clock::now();
  const std::atomic_ref<Verdict> verdict_;
};

/// The receiver's end, for the ring's present entry.
class Borrowing final : public Loan {
 public:
  /// `terms` is a copy of those in the entry, whose frame has `frame_size` bytes.
  Borrowing(RingReader& ring, std::size_t frame_size, const LoanTerms& terms, pid_t peer,
            const LoanRules& rules) noexcept;

  [[nodiscard]] bool copy_to(std::byte* to) noexcept override;
  /// Declines the loan if it was not taken.
  LoanOutcome finish() noexcept;

 private:
  /// Returns once the sender can no longer write to our memory: true if it wrote its part.
  bool await_verdict() noexcept;

  LoanAnswer& answer_;
  const Position position_;
  const LoanTerms terms_;
  const std::atomic_ref<Verdict> senders_verdict_;
  const pid_t peer_;
  const LoanRules& rules_;
  LoanOutcome outcome_ = LoanOutcome::failed;
  bool taken_ = false;
};

}  // namespace weft::shm
