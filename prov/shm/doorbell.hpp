// How an endpoint learns which of its cold rings have frames, and asks to be woken.
//
// Every operation is sequentially consistent. A peer rings and then reads the ticket; the endpoint writes the
// ticket and then reads the summary. So one of them sees the other.
#pragma once

#include "wire.hpp"

namespace weft::shm {

class Doorbell {
 public:
  /// `segment` is where an endpoint's segment is mapped.
  explicit Doorbell(std::byte* segment) noexcept : words_(reinterpret_cast<DoorbellWords*>(segment)) {}

  void ring(Slot slot) const noexcept {
    const std::size_t bell = slot % kBells;
    words_->bells[bell / 64].fetch_or(std::uint64_t{1} << bell % 64);
    words_->summary.fetch_or(std::uint64_t{1} << bell / 64);
  }

  /// Calls `wake` if the endpoint is armed. The request is withdrawn only afterwards, so a caller that is
  /// killed or stopped half way keeps nobody else from waking it.
  template <typename Wake>
  void fire(Wake wake) const noexcept {
    std::uint64_t ticket = words_->ticket.load();
    if (ticket == 0) return;
    wake();
    words_->ticket.compare_exchange_strong(ticket, 0);
  }

  void arm(std::uint64_t ticket) const noexcept { words_->ticket.store(ticket); }
  [[nodiscard]] bool armed() const noexcept { return words_->ticket.load() != 0; }
  [[nodiscard]] bool rung() const noexcept { return words_->summary.load() != 0; }

  /// Clears each bell that has rung, and calls `answer` with its number.
  template <typename Answer>
  void collect(Answer answer) const noexcept {
    for (std::uint64_t groups = words_->summary.exchange(0); groups != 0; groups &= groups - 1) {
      const auto group = static_cast<std::size_t>(std::countr_zero(groups));
      for (std::uint64_t bits = words_->bells[group].exchange(0); bits != 0; bits &= bits - 1) {
        answer(group * 64 + static_cast<std::size_t>(std::countr_zero(bits)));
      }
    }
  }

 private:
  DoorbellWords* words_;
};

}  // namespace weft::shm
