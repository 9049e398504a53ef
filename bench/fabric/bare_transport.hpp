// The least that two processes can do to pass messages. Envelopes are ignored: a receive takes the next
// message, and must know its size.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>

#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// Writes past the caches, to an aligned target. Between far processors, a reader gets long runs of lines
/// faster from memory than from the writer's cache; between near ones, slower.
inline void copy_to_memory(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= size; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, size - done);
}

/// One writer, one reader. A slot's first line holds its number, which says that it is full.
template <std::size_t Capacity, std::size_t Alignment, std::size_t Slots>
class BareRing {
 public:
  static constexpr std::size_t kCapacity = Capacity;

  bool push(const std::byte* data, std::size_t size, const Session& session) {
    if (writer_.count - writer_.known_consumed == Slots) {
      // Pairs with the release in pop(): the slot has been copied out.
      writer_.known_consumed = consumed_.load(std::memory_order_acquire);
      if (writer_.count - writer_.known_consumed == Slots) return false;
    }
    Slot& slot = slots_[writer_.count % Slots];
    if (Capacity >= kLongRun && size >= kLongRun && session.far()) {
      copy_to_memory(slot.bytes, data, size);
    } else {
      copy(slot.bytes, data, size);
    }
    slot.number.store(++writer_.count, std::memory_order_release);  // Pairs with the acquire in pop().
    return true;
  }

  bool pop(std::byte* data, std::size_t size) {
    const std::uint64_t count = consumed_.load(std::memory_order_relaxed);
    const Slot& slot = slots_[count % Slots];
    if (slot.number.load(std::memory_order_acquire) != count + 1) return false;
    copy(data, slot.bytes, size);
    consumed_.store(count + 1, std::memory_order_release);
    return true;
  }

 private:
  static constexpr std::size_t kLongRun = 2048;

  struct alignas(64) Slot {
    std::atomic<std::uint64_t> number;
    alignas(Alignment) std::byte bytes[Capacity];
  };

  static void copy(std::byte* to, const std::byte* from, std::size_t size) {
    if (size == 8) {
      std::memcpy(to, from, 8);
    } else if (size != 0) {
      // Hides the bound on the size, for which the compiler would inline a slower copy than the C library's.
      asm("" : "+r"(size));
      std::memcpy(to, from, size);
    }
  }

  struct alignas(128) {
    std::uint64_t count;
    std::uint64_t known_consumed;
  } writer_;
  alignas(128) std::atomic<std::uint64_t> consumed_;
  alignas(128) Slot slots_[Slots];
};

class BareTransport {
 public:
  struct Request {
    std::byte* data;
    std::size_t left;
    bool sends;
    bool pending;
  };
  struct Vector {
    Vector(const BareTransport&, const Pieces& parts) : pieces(parts) {}
    Pieces pieces;
  };

  explicit BareTransport(Session& session)
      : session_(session), memory_(share_memory(session.control(), 2 * sizeof(Direction))) {
    if (!memory_) throw Unsupported("the processes are on different hosts");
    out_ = static_cast<Direction*>(memory_.get()) + session.leads();
    in_ = static_cast<Direction*>(memory_.get()) + !session.leads();
  }

  // Nothing moves until a wait. A window lists its receives, then its sends.
  static void start_send(Request& request, void* data, std::size_t size, const Envelope&) {
    request = {static_cast<std::byte*>(data), size, true, true};
  }
  static void start_receive(Request& request, void* data, std::size_t size, const Envelope&) {
    request = {static_cast<std::byte*>(data), size, false, true};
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
  using Chunks = BareRing<16384, 64, 16>;
  struct Direction {
    Lines lines;
    Blocks blocks;
    Chunks chunks;
  };

  template <typename Ring>
  bool move_piece(Request& request, Ring& out, Ring& in) {
    const std::size_t size = std::min(request.left, Ring::kCapacity);
    if (!(request.sends ? out.push(request.data, size, session_) : in.pop(request.data, size))) {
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
    if (request.left <= Lines::kCapacity) return move_piece(request, out_->lines, in_->lines);
    if (request.left <= Blocks::kCapacity) return move_piece(request, out_->blocks, in_->blocks);
    return move_piece(request, out_->chunks, in_->chunks);
  }

  const Session& session_;
  Mapping memory_;
  Direction* out_;
  Direction* in_;
};

}  // namespace weft::bench
