#pragma once

#include <memory>

#include "proto/engine.hpp"

namespace weft {

/// The sender's side of a rendezvous. It hands the payload over piece by piece: as an offer to read where the
/// link can and the memory registers, and otherwise in chunks. Registering the next piece thus overlaps with
/// the reading of earlier ones.
class Outflow {
 public:
  /// For the announcement. Empty if the payload should not or cannot be read.
  [[nodiscard]] wire::Readable first_offer(Connection& connection, const Pieces& payload);
  void on_pull(const wire::Pull& pull, std::size_t size);
  /// Sends what it can. Returns false if the link is full. The answer to an offer proves delivery, but
  /// chunks need an acknowledgement: if `proved` is not null, it is made to wait for one.
  [[nodiscard]] bool push(Connection& connection, const Pieces& payload, Operation* proved);

  [[nodiscard]] bool done() const noexcept {
    return pulled_ && next_ >= wanted_ && copying_.size == 0 && (!offers_ || offers_->in_use == 0);
  }
  [[nodiscard]] bool has_offers() const noexcept;

 private:
  struct Extent {
    std::size_t offset = 0;
    std::size_t size = 0;
  };
  /// Open while it has a pin. After the answer, `extent` is what must still go in chunks.
  struct Offer {
    Extent extent;
    Pin pin;
  };
  struct Offers {
    std::array<Offer, wire::kOffers> slots;
    std::size_t in_use = 0;
  };

  /// Takes the next piece into a free slot and returns its number, or else marks it for copying.
  std::uint64_t take_next_piece(Connection& connection, const Pieces& payload, std::size_t end);
  [[nodiscard]] wire::Readable readable(std::uint64_t number, const Pieces& payload) const noexcept;
  [[nodiscard]] bool send_chunks(Connection& connection, const Pieces& payload, Extent& extent,
                                 Operation* proved) noexcept;

  wire::TaskId receiver_ = 0;
  std::size_t wanted_ = 0;
  /// All before this is offered, being copied, or sent.
  std::size_t next_ = 0;
  Extent copying_;
  std::unique_ptr<Offers> offers_;
  bool pulled_ = false;
  bool lends_ = false;
};

}  // namespace weft
