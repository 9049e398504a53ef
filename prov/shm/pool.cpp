#include "pool.hpp"

#include <limits>

namespace weft::shm {

bool Pool::replenish() noexcept {
  if (free_.empty() && touched_ >= kWarmChunks) {
    for (auto next = holders_.begin(); next != holders_.end();) {
      Lease& lease = *next++;
      lease.give_back(lease.ring_.refresh());
    }
  }
  if (free_.empty() && touched_ < kPoolChunks) free_.push_back(static_cast<Chunk>(touched_++ * kChunkBytes));
  return !free_.empty();
}

Pool::Lease::~Lease() { give_back(std::numeric_limits<Position>::max()); }

void Pool::Lease::give_back(Position consumed) noexcept {
  auto held = held_.begin();
  for (; held != held_.end() && held->needed_until <= consumed; ++held) pool_.free_.push_back(held->chunk);
  held_.erase(held_.begin(), held);
  if (held_.empty()) unlink();
}

Pool::Lease::Outcome Pool::Lease::send(Head head, Bytes body, Urgency urgency) noexcept {
  if (!ring_.has_room(kWord, urgency)) return Outcome::full;
  if (held_.empty() || next_body_ + body.size() > kChunkBytes) {
    if (held_.size() == kChunksPerChannel) give_back(ring_.refresh());
    if (held_.size() == kChunksPerChannel) return Outcome::full;
    if (!pool_.replenish()) return Outcome::pool_dry;
    held_.push_back({pool_.free_.front(), 0});
    pool_.free_.erase(pool_.free_.begin());
    pool_.holders_.include(*this);
    next_body_ = kFirstBody;
  }

  // The body is aligned to a line, and the head ends where it begins.
  const std::size_t body_offset = held_.back().chunk + next_body_;
  const std::size_t offset = body_offset - head.size_bytes();

  writer_.write(pool_.memory_ + body_offset, body);
  copy_head(reinterpret_cast<std::uint64_t*>(pool_.memory_ + offset), head);
  ring_.write_reference(kInPool, offset, head.size_bytes() + body.size());
  held_.back().needed_until = ring_.position();
  next_body_ += whole_lines(body.size() + kMaxHead);

  return Outcome::sent;
}

}  // namespace weft::shm
