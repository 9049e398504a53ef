#include "buffer_pool.hpp"

#include <algorithm>

#include "wire.hpp"

namespace weft::core {
namespace {

constexpr std::size_t kPage = 4096;

}  // namespace

BufferPool::BufferPool(Domain& domain) noexcept : domain_(domain) {
  const std::size_t capacity = domain.choice.capacity;
  shelves_[0].room = std::min(capacity, 256 + wire::kFrameOverhead);
  shelves_[1].room = std::min(capacity, 8192 + wire::kFrameOverhead);
  shelves_[2].room = capacity;
}

BufferPool::Shelf& BufferPool::shelf_for(std::size_t size) noexcept {
  return shelves_[size <= shelves_[0].room ? 0 : size <= shelves_[1].room ? 1 : 2];
}

Buffer& BufferPool::make(std::size_t room) {
  const Choice& choice = domain_.choice;
  std::list<Buffer> made(1);
  Buffer& buffer = made.front();
  const std::size_t size = choice.prefix + room;
  const bool large = room > shelves_[1].room;
  // Left unwritten, so that only the pages that messages reach take up memory.
  buffer.storage = std::make_unique_for_overwrite<std::byte[]>(size + (large ? kPage : 0));
  std::byte* start = buffer.storage.get();
  // Some AMD processors copy 15 times slower if the target lies a few bytes further into its page than the
  // source does, and callers' large buffers tend to begin near the start of a page.
  if (large) start += (kPage / 2 - reinterpret_cast<std::uintptr_t>(start)) % kPage;
  buffer.message = start + choice.prefix;
  buffer.room = room;
  buffer.place = made.begin();
  if (choice.demands(FI_MR_LOCAL)) {
    buffer.region = domain_.register_buffer({reinterpret_cast<std::uintptr_t>(start), size});
    if (choice.demands(FI_MR_ENDPOINT)) {
      domain_.check(fi_mr_bind(buffer.region.get(), &endpoint_->fid, 0), "fi_mr_bind");
      domain_.check(fi_mr_enable(buffer.region.get()), "fi_mr_enable");
    }
    buffer.descriptor = fi_mr_desc(buffer.region.get());
  }
  buffers_.splice(buffers_.end(), made);
  return buffer;
}

Buffer& BufferPool::take(std::size_t size) {
  Shelf& shelf = shelf_for(size);
  if (shelf.count == 0) return make(shelf.room);
  shelf.unneeded = std::min(shelf.unneeded, --shelf.count);
  return static_cast<Buffer&>(pop(shelf.spares));
}

void BufferPool::give_back(Buffer& buffer) noexcept {
  Shelf& shelf = shelf_for(buffer.room);
  shelf.spares.push_front(buffer);
  ++shelf.count;
}

void BufferPool::trim() noexcept {
  // A registration that is bound to an endpoint cannot be closed before it.
  if (domain_.choice.demands(FI_MR_ENDPOINT)) return;
  for (Shelf& shelf : shelves_) {
    for (; shelf.unneeded != 0; --shelf.unneeded, --shelf.count) {
      buffers_.erase(static_cast<Buffer&>(shelf.spares.back()).place);
    }
    shelf.unneeded = shelf.count;
  }
}

}  // namespace weft::core
