// Where an endpoint puts the frames that are too large for a ring.
#pragma once

#include <boost/container/static_vector.hpp>

#include "body_writer.hpp"
#include "lists.hpp"
#include "ring.hpp"

namespace weft::shm {

class Pool {
  /// An offset into the pool.
  using Chunk = std::uint32_t;

 public:
  /// The chunks that one channel holds. They return when its ring has been consumed past their last frame,
  /// or when this is destroyed.
  class Lease : public Hook<Pool> {
   public:
    enum class Outcome : std::uint8_t { sent, full, pool_dry };

    Lease(Pool& pool, RingWriter& ring) noexcept : pool_(pool), ring_(ring) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// Copies a frame into a chunk and names it in the ring. The body is at most kMaxPoolBody.
    [[nodiscard]] Outcome send(Head head, Bytes body, Urgency urgency) noexcept;
    [[nodiscard]] bool writes_uncached() const noexcept { return writer_.uncached(); }
    /// Whether the pool has a chunk for someone.
    [[nodiscard]] bool pool_has_chunk() noexcept { return pool_.replenish(); }
    /// Whether the pool can spare chunks for frames that would fit a ring.
    [[nodiscard]] bool pool_is_roomy() const noexcept {
      return pool_.touched_ - pool_.free_.size() < kPoolChunks / 2;
    }

   private:
    friend Pool;
    struct Held {
      Chunk chunk;
      Position needed_until;
    };

    void give_back(Position consumed) noexcept;

    Pool& pool_;
    RingWriter& ring_;
    /// Oldest first.
    boost::container::static_vector<Held, kChunksPerChannel> held_;
    /// Where in the newest chunk another body would begin.
    std::size_t next_body_ = 0;
    BodyWriter writer_;
  };

  explicit Pool(std::byte* memory) noexcept : memory_(memory) {}

  /// See Shuttles.
  std::size_t launchers = 0;

 private:
  /// Tries to make free_ hold a chunk.
  bool replenish() noexcept;

  std::byte* memory_;
  /// Oldest first. A chunk is quicker to write once it has left its last reader's own cache for the shared
  /// one.
  boost::container::static_vector<Chunk, kPoolChunks> free_;
  std::size_t touched_ = 0;
  List<Lease, Pool> holders_;
};

}  // namespace weft::shm
