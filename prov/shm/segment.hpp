// An endpoint's shared memory: one anonymous file that can grow and never shrink.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "wire.hpp"

namespace weft::shm {

/// Owns a shared mapping of part of a segment.
class Mapping {
 public:
  Mapping() = default;
  Mapping(int segment, std::size_t offset, std::size_t size);
  Mapping(Mapping&& other) noexcept { swap(other); }
  Mapping& operator=(Mapping other) noexcept {
    swap(other);
    return *this;
  }
  ~Mapping();

  /// Maps more of the segment, which needs no descriptor. The mapping may move.
  [[nodiscard]] bool extend(std::size_t size) noexcept;

  [[nodiscard]] std::byte* data() const noexcept { return pages_ + lead_; }
  [[nodiscard]] Ring& ring() const noexcept { return *reinterpret_cast<Ring*>(data()); }
  [[nodiscard]] std::byte* shuttles() const noexcept { return data() + kRingBytes; }

 private:
  void swap(Mapping& other) noexcept {
    std::swap(pages_, other.pages_);
    std::swap(lead_, other.lead_);
    std::swap(length_, other.length_);
  }

  std::byte* pages_ = nullptr;
  /// Not zero where pages are larger than rings.
  std::size_t lead_ = 0;
  std::size_t length_ = 0;
};

/// What a channel maps of its peer's segment.
struct PeerSegment {
  PeerSegment() = default;
  /// Throws unless `segment` is memory that holds the ring of `slot` and always will.
  PeerSegment(int segment, Slot slot);

  /// Begins with the doorbell. It takes in the pool only when a frame is there, which keeps the address
  /// space and page tables of a process with hundreds of peers small.
  Mapping front;
  Mapping ring;
};

class Segment {
 public:
  /// A slot with its ring, all zero at first. Made and destroyed under the control lock.
  class OwnRing {
   public:
    explicit OwnRing(Segment& segment);
    OwnRing(const OwnRing&) = delete;
    OwnRing& operator=(const OwnRing&) = delete;

    /// Frees the memory and the slot. Only once the peer has let go: otherwise it may yet read the frames.
    void recycle() noexcept;

    [[nodiscard]] Slot slot() const noexcept { return slot_; }
    [[nodiscard]] Ring& ring() const noexcept { return mapping_.ring(); }
    [[nodiscard]] std::byte* shuttles() const noexcept { return mapping_.shuttles(); }

   private:
    Segment& segment_;
    Slot slot_;
    Mapping mapping_;
  };

  Segment();

  /// Shared with hellos that wait to be sent, which may outlive the endpoint.
  [[nodiscard]] const std::shared_ptr<const Descriptor>& file() const noexcept { return file_; }
  [[nodiscard]] std::byte* data() const noexcept { return front_.data(); }

 private:
  /// The slot that the next ring takes.
  Slot free_slot();

  std::shared_ptr<const Descriptor> file_;
  Mapping front_;
  Slot slots_ = 0;
  /// Has capacity for all slots.
  std::vector<Slot> free_slots_;
};

}  // namespace weft::shm
