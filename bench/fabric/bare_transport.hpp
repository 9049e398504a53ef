// The least that two processes can do to pass messages. Envelopes are ignored: a receive takes the next
// message, and must know its size.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/copy.hpp"
#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// One writer, one reader. A slot's first line holds its number, which says that it is full.
template <std::size_t Capacity, std::size_t Alignment, std::size_t Slots>
class BareRing {
 public:
  static constexpr std::size_t kCapacity = Capacity;

  /// The bytes go in the slots of `store`, which is this ring or the opposite one.
  template <typename Copy>
  bool push(const std::byte* data, std::size_t size, BareRing& store, Copy copy) {
    if (writer_.count - writer_.known_consumed == Slots) {
      // Pairs with the release in pop(): the slot has been copied out.
      writer_.known_consumed = consumed_.load(std::memory_order_acquire);
      if (writer_.count - writer_.known_consumed == Slots) return false;
    }
    const std::size_t index = writer_.count % Slots;
    copy(store.slots_[index].bytes, data, size);
    slots_[index].number.store(++writer_.count,
                               std::memory_order_release);  // Pairs with the acquire in pop().
    return true;
  }

  template <typename Copy>
  bool pop(std::byte* data, std::size_t size, const BareRing& store, Copy copy) {
    const std::uint64_t count = consumed_.load(std::memory_order_relaxed);
    if (slots_[count % Slots].number.load(std::memory_order_acquire) != count + 1) return false;
    copy(data, store.slots_[count % Slots].bytes, size);
    consumed_.store(count + 1, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(64) alignas(Alignment) Slot {
    std::atomic<std::uint64_t> number;
    alignas(Alignment) std::byte bytes[Capacity];
  };

  struct alignas(128) {
    std::uint64_t count;
    std::uint64_t known_consumed;
  } writer_;
  alignas(128) std::atomic<std::uint64_t> consumed_;
  alignas(128) alignas(Slot) Slot slots_[Slots];
};

class BareTransport {
 public:
  struct Request {
    std::byte* data;
    std::size_t size;
    std::size_t left;
    bool sends;
    bool pending;
  };
  struct Vector {
    Vector(const BareTransport&, const Pieces& parts) : pieces(parts) {}
    Pieces pieces;
  };

  /// If the processes `alternate` with messages of one size, each long one goes in the slots of the last.
  BareTransport(Session& session, bool alternate)
      : session_(session),
        alternate_(alternate),
        memory_(share_memory(session.control(), 2 * sizeof(Direction))) {
    if (!memory_) throw Unsupported("the processes are on different hosts");
    out_ = static_cast<Direction*>(memory_.get()) + session.leads();
    in_ = static_cast<Direction*>(memory_.get()) + !session.leads();
  }

  // Nothing moves until a wait. A window lists its receives, then its sends.
  static void start_send(Request& request, void* data, std::size_t size, const Envelope&) {
    request = {static_cast<std::byte*>(data), size, size, true, true};
  }
  static void start_receive(Request& request, void* data, std::size_t size, const Envelope&) {
    request = {static_cast<std::byte*>(data), size, size, false, true};
  }
  void wait(Request& request) {
    while (request.pending) advance(request);
  }
  void wait_all(std::span<Request> requests) {
    const auto first_send =
        std::partition_point(requests.begin(), requests.end(), [](auto& r) { return !r.sends; });
    auto receive = requests.begin();
    auto send = first_send;
    while (receive != first_send || send != requests.end()) {
      if (send != requests.end() && advance(*send)) ++send;
      if (receive != first_send && advance(*receive)) ++receive;
    }
  }

  void send(void* data, std::size_t size, const Envelope& envelope) {
    Request request;
    start_send(request, data, size, envelope);
    wait(request);
  }
  void receive(void* data, std::size_t size, const Envelope& envelope) {
    Request request;
    start_receive(request, data, size, envelope);
    wait(request);
  }
  void send(const Vector& vector, const Envelope& envelope) {
    for (const iovec& piece : vector.pieces) send(piece.iov_base, piece.iov_len, envelope);
  }
  void receive(const Vector& vector, const Envelope& envelope) {
    for (const iovec& piece : vector.pieces) receive(piece.iov_base, piece.iov_len, envelope);
  }

 private:
  using Lines = BareRing<56, 8, 256>;
  using Blocks = BareRing<1024 - 8, 8, 128>;
  using Chunks = BareRing<16384, 2048, 16>;
  using Bulk = BareRing<65536, 2048, 8>;
  struct Direction {
    Lines lines;
    Blocks blocks;
    Chunks chunks;
    Bulk bulk;
  };

  template <typename Ring, typename Copy>
  bool move_piece(Request& request, Ring Direction::*ring, Copy copy, bool shared = false) {
    const std::size_t size = std::min(request.left, Ring::kCapacity);
    Ring& own = (request.sends ? out_ : in_)->*ring;
    Ring& store = shared ? std::min(out_, in_)->*ring : own;
    if (!(request.sends ? own.push(request.data, size, store, copy)
                        : own.pop(request.data, size, store, copy))) {
      relax();
      return false;
    }
    request.data += size;
    request.left -= size;
    request.pending = request.left != 0;
    return !request.pending;
  }

  /// Returns whether the request is complete.
  bool advance(Request& request) {
    if (request.left > Lines::kCapacity) return advance_long(request);
    return move_piece(request, &Direction::lines, [](std::byte* to, const std::byte* from, std::size_t size) {
      size == 8 ? static_cast<void>(std::memcpy(to, from, 8)) : copy_short(to, from, size);
    });
  }

  [[gnu::noinline]] bool advance_long(Request& request) {
    constexpr std::size_t kLongRun = 2048;

    if (request.left <= Blocks::kCapacity) return move_piece(request, &Direction::blocks, copy_bytes);

    // Between far processors, a reader gets long runs faster from memory than from the writer's cache.
    const bool far = session_.far() && request.size >= kLongRun;
    const auto write = far && !alternate_ ? copy_uncached : copy_bytes;
    const auto read = request.size >= kBeyondCaches      ? copy_uncached
                      : request.size > Chunks::kCapacity ? copy_from_afar
                                                         : copy_bytes;
    const auto copy = request.sends ? write : read;
    if (!alternate_ && request.size >= Bulk::kCapacity) return move_piece(request, &Direction::bulk, copy);
    return move_piece(request, &Direction::chunks, copy, alternate_);
  }

  const Session& session_;
  const bool alternate_;
  Mapping memory_;
  Direction* out_;
  Direction* in_;
};

}  // namespace weft::bench
