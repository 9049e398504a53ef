// Everything that two processes share: the address, set-up messages and the layout of a segment.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "fi/link.hpp"
#include "tuning.hpp"

namespace weft::shm {

inline constexpr std::uint8_t kLinkCode = 1;

/// Random, so it means the same in every PID namespace and is never reused.
using ProcessId = std::uint64_t;
/// An endpoint's number for one of its channels. It places the outgoing ring and picks the doorbell bit.
using Slot = std::uint32_t;

struct LocalAddress {
  /// Equal where abstract sockets are shared: in one boot and one network namespace.
  std::uint64_t host = 0;
  ProcessId process = 0;

  static LocalAddress of(const Address& address) { return std::bit_cast<LocalAddress>(address.local); }
};
static_assert(sizeof(LocalAddress) == sizeof(Address::local));

/// Between two endpoints, the nth hello or refusal of one pairs with the nth of the other. So a request and
/// its answer look alike, and two requests that cross make one channel.
struct Message {
  enum class Kind : std::uint32_t {
    /// Comes with the descriptor of the sender's segment.
    hello = 1,
    /// In place of a hello.
    refusal,
    /// The sender has closed the channel in `slot`, and will not touch the receiver's ring or pool again.
    goodbye,
    /// There is no such endpoint as `from`, or no longer.
    gone,
    /// Stands in for a wake-up datagram that could not be sent.
    wake,
  };

  Kind kind{};
  /// The sender's, in a hello or goodbye.
  Slot slot = 0;
  EndpointId from = 0;
  EndpointId to = 0;
  /// In a hello: names the sender's wake socket.
  std::uint64_t wake_id = 0;
  /// In a hello: the sender's.
  Address address;
};
static_assert(sizeof(Message) == 96);

using SharedWord = std::atomic<std::uint64_t>;
static_assert(SharedWord::is_always_lock_free);

/// Slots that are equal modulo this share a doorbell bit.
inline constexpr std::size_t kBells = 64 * 64;

/// Written by an endpoint and all its peers.
struct DoorbellWords {
  /// Bit n says that bells[n] may not be zero.
  SharedWord summary;
  /// Not zero while the endpoint wants a wake-up. Each request has a new number.
  SharedWord ticket;
  std::array<SharedWord, kBells / 64> bells;
};
static_assert(sizeof(DoorbellWords) == 528);

/// CPUs fetch lines in aligned pairs.
inline constexpr std::size_t kLinePair = 2 * kLine;

/// Counts bytes: the lap times kRingBytes, plus an offset into Ring::words.
using Position = std::uint64_t;

/// On one end's part of a loan. It leaves `open` once, by a sequentially consistent exchange that pairs with
/// the other end's loads.
enum class Verdict : std::uint64_t { open, done, failed };

/// Stands in for the body in a loan's entry.
struct LoanTerms {
  std::uint64_t start;
  std::uint32_t size;
  /// The one that will write.
  pid_t thread;
  /// By the steady clock.
  std::uint64_t offered_at;
  /// The sender's. It is last in the frame.
  Verdict verdict = Verdict::open;
};
static_assert(sizeof(LoanTerms) == 32);

/// The receiver's answer to the last loan that it came to.
struct LoanAnswer {
  /// A loan goes by the position of its entry. Never zero.
  static constexpr std::uint64_t word_for(Position loan, Verdict verdict) {
    return loan + 1 + static_cast<std::uint64_t>(verdict);
  }

  SharedWord word;
  /// For the sender's part. The sender passes this very place to the kernel, as an iovec.
  struct {
    SharedWord start;
    SharedWord size;
  } target;
};
static_assert(sizeof(LoanAnswer::target) == sizeof(iovec) && offsetof(iovec, iov_len) == sizeof(SharedWord));

/// All zero when new.
struct Ring {
  /// Set by the receiver while it polls this ring directly. Otherwise the sender rings the doorbell.
  alignas(kLinePair) SharedWord hot;
  /// Set by a sender that may sleep until `consumed` moves. Cleared by the receiver that wakes it.
  SharedWord room_wanted;
  /// Set by the receiver while it welcomes loans. A sender that has waited for it in vain clears it.
  SharedWord loans_wanted;
  /// The position before which the receiver needs neither the ring nor the pool frames that it names.
  alignas(kLinePair) SharedWord consumed;
  LoanAnswer loan_answer;
  /// Entries, written only by the sender, but for a Verdict. Each begins on a line, with a link word.
  alignas(kLinePair) std::array<std::uint64_t, (kRingBytes - 2 * kLinePair) / 8> words;
};
static_assert(sizeof(Ring) == kRingBytes && std::has_single_bit(kRingBytes));

/// A link word's low half. It differs from lap to lap and is never zero.
constexpr std::uint32_t stamp(Position position) { return static_cast<std::uint32_t>(position) | 1U; }

/// A link word's high half is the size of the frame, which follows it. With one of these bits, what follows
/// is one word that gives the frame's offset in the sender's pool, or its place among the Shuttles.
inline constexpr std::uint32_t kInPool = 1U << 31;
inline constexpr std::uint32_t kInShuttle = 1U << 30;
/// With this one, the frame is a head and LoanTerms.
inline constexpr std::uint32_t kOnLoan = 1U << 29;
constexpr std::size_t size_in(std::uint32_t label) { return label & ~(kInPool | kInShuttle | kOnLoan); }

constexpr std::uint64_t link_word(Position position, std::size_t label) {
  return std::uint64_t{label} << 32 | stamp(position);
}

constexpr std::size_t whole_lines(std::size_t bytes) { return (bytes + kLine - 1) / kLine * kLine; }

inline constexpr std::size_t kWord = sizeof(std::uint64_t);
inline constexpr std::size_t kMaxHead = kMaxHeadWords * kWord;
inline constexpr std::size_t kMaxLineFrame = kLine - kWord;
inline constexpr std::size_t kMaxRingFrame = kMaxHead + kMaxRingBody;
inline constexpr std::size_t kMaxPoolFrame = kMaxHead + kMaxPoolBody;
/// The last offset at which an entry begins. The largest still fits there, so none is ever split.
inline constexpr std::size_t kLastEntry = sizeof(Ring::words) - whole_lines(kWord + kMaxRingFrame);

/// Where the next entry begins, after one at `position` with `size` bytes behind its link word.
constexpr Position position_after(Position position, std::size_t size) {
  const Position next = position + whole_lines(kWord + size);
  return next % kRingBytes <= kLastEntry ? next : (position | (kRingBytes - 1)) + 1;
}

inline constexpr std::size_t kShuttleStride = kMaxShuttleBody + kLinePair;
inline constexpr std::size_t kShuttleSetBytes = kShuttles * kMaxShuttleBody + 2 * kFirstBody;
static_assert(kFirstBody + kShuttles * kShuttleStride <= kShuttleSetBytes && kLinePair >= kMaxHead);
inline constexpr std::size_t kSlotBytes = kRingBytes + kShuttleSetBytes;

// A segment holds an endpoint's doorbell, its pool, and then for each slot an outgoing ring and shuttles.
inline constexpr std::size_t kPoolOffset = 4096;
inline constexpr std::size_t kPoolBytes = kPoolChunks * kChunkBytes;
constexpr std::size_t ring_offset(Slot slot) { return kPoolOffset + kPoolBytes + slot * kSlotBytes; }

static_assert(ring_offset(0) + 600 * kRingBytes + kShuttleChannels * kShuttleSetBytes <= 16 << 20,
              "the most memory that an endpoint with 600 peers can touch");
static_assert(kMaxRingBody >= kLeastMaxBody && kFirstBody >= kMaxHead && kChunkBytes % kLinePair == 0);
static_assert(kPublishBytes + 2 * (kRingBytes - kLastEntry) + kReplyLines * kLine <= kRingBytes,
              "a ring that the receiver has emptied must have room, although it has not published that");

}  // namespace weft::shm
