// The head of every frame that the framework sends. All hosts of a job share one byte order.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <cstring>

#include "fi/link.hpp"

namespace weft::wire {

/// Names a task at the endpoint that chose it. Never 0, and not soon reused.
using TaskId = std::uint64_t;
inline constexpr unsigned kTaskIdBits = 40;

enum class Kind : std::uint8_t {
  message,
  message_start,
  message_more,
  announce,
  pull,
  chunk,
  offer,
  withdraw,
  withdrawn,
  write,
  read,
  atomic,
  refusal,
  native_key,
  revoke_key,
  acknowledge,
  credit,

  goodbye,
  /// What follows continues the messages of a connection that broke.
  resume,
};

/// These keep libfabric's own bits, so that they go from a call to a completion without translation.
inline constexpr std::uint64_t kMessageFlags = FI_MSG | FI_TAGGED | FI_REMOTE_CQ_DATA;
inline constexpr std::uint64_t kWantsAck = 1U << 0;
/// In a Request: the operation's last frame.
inline constexpr std::uint64_t kLast = 1U << 2;
/// In a Request: answer with the region's native key too.
inline constexpr std::uint64_t kWantsKey = 1U << 4;
/// In an atomic Request: answer with the old values.
inline constexpr std::uint64_t kFetch = 1U << 5;
/// In a Withdraw: the send is gone, matched or not. Otherwise it asks.
inline constexpr std::uint64_t kFinal = 1U << 2;
/// In a NativeKey.
inline constexpr std::uint64_t kReadable = 1U << 4;
inline constexpr std::uint64_t kWritable = 1U << 5;

/// The first word of every head: 19 bits of flags, the kind, and a task id.
class Lead {
 public:
  static constexpr std::size_t kKinds = 32;

  Lead() = default;
  constexpr Lead(Kind kind, std::uint64_t flags = 0, TaskId task = 0) noexcept
      : word_(flags | static_cast<std::uint64_t>(kind) << kKindShift | task << kTaskShift) {}

  [[nodiscard]] Kind kind() const noexcept { return static_cast<Kind>(word_ >> kKindShift & (kKinds - 1)); }
  [[nodiscard]] TaskId task() const noexcept { return word_ >> kTaskShift; }
  [[nodiscard]] std::uint64_t flags(std::uint64_t mask) const noexcept { return word_ & mask; }
  [[nodiscard]] bool has(std::uint64_t flag) const noexcept { return flags(flag) != 0; }

  /// A whole message of this kind, FI_MSG or FI_TAGGED, that wants no acknowledgement.
  [[nodiscard]] bool is_plain_message(std::uint64_t kind) const noexcept {
    return (word_ & ~FI_REMOTE_CQ_DATA) == Lead(Kind::message, kind).word_;
  }

  /// An atomic Request keeps its datatype and operation among the flags.
  static constexpr std::uint64_t atomic_flags(unsigned datatype, unsigned operation, bool fetches) noexcept {
    return datatype << 6 | operation << 11 | (fetches ? kFetch : 0);
  }
  [[nodiscard]] unsigned datatype() const noexcept { return word_ >> 6 & 31; }
  [[nodiscard]] unsigned operation() const noexcept { return word_ >> 11 & 31; }

 private:
  static constexpr unsigned kKindShift = 19;
  static constexpr unsigned kTaskShift = 64 - kTaskIdBits;
  std::uint64_t word_;
};

/// message_more (with a body), withdraw and withdrawn (the sender's task), goodbye, resume.
struct Plain {
  Lead lead;
};

/// A whole message.
struct Message {
  Lead lead;
  std::uint64_t tag;
  std::uint64_t data;
};

/// The first part of an eager message, from the sender's task. The rest follows before any other message.
struct MessageStart {
  Message message;
  std::uint64_t size;
};

/// Bytes that the receiver may read from the sender's memory.
struct Readable {
  std::uint64_t size;
  RemoteSpot spot;
};

/// A message whose payload waits at the sender's task. `first`, unless empty, is offer 0, at offset 0.
struct Announce {
  MessageStart start;
  Readable first;
};

/// How many offers may be unanswered.
inline constexpr std::size_t kOffers = 8;
inline constexpr std::uint64_t kNoOffer = kOffers;

/// To the sender's task: a receive took the message and wants its first `wanted` bytes. It also answers an
/// offer, unless that is kNoOffer: the offer has been read, but for a tail that must come in chunks.
struct Pull {
  Lead lead;
  TaskId receiver;
  std::uint64_t wanted;
  std::uint64_t offer;
  std::uint64_t unread;
};

/// Payload for a rendezvous, a read or a fetching atomic, to the task that waits for it.
struct Chunk {
  Lead lead;
  std::uint64_t offset;
};

/// To the receiver's task.
struct Offer {
  Lead lead;
  std::uint64_t number;
  std::uint64_t offset;
  Readable readable;
};

/// One part of a write, a read or an atomic operation, from the initiator's task.
/// An atomic's body is its operands, then its compare values if it has any.
struct Request {
  Lead lead;
  std::uint64_t key;
  std::uint64_t address;
  /// What is left of this remote piece, this part included. The target checks it all before it touches any.
  std::uint64_t remaining;
  /// How much of the operation came before.
  std::uint64_t offset;
  std::uint64_t data;
};

/// To the initiator's task: it failed, and `unanswered` of the bytes that it waits for will not come.
struct Refusal {
  Lead lead;
  std::uint64_t error;
  std::uint64_t key;
  std::uint64_t unanswered;
};

struct NativeKey {
  Lead lead;
  std::uint64_t key;
  std::uint64_t base;
  std::uint64_t size;
  RemoteSpot spot;
};

struct RevokeKey {
  Lead lead;
  std::uint64_t key;
};

/// How many frames with kWantsAck have been processed on this channel, in all.
struct Acknowledge {
  Lead lead;
  std::uint64_t count;
};

/// Adds to what the peer may send.
struct Credit {
  Lead lead;
  std::uint64_t messages;
  std::uint64_t bytes;
};

static_assert(sizeof(Plain) == 8 && sizeof(Message) == 24 && sizeof(MessageStart) == 32);
static_assert(sizeof(Announce) == 56 && sizeof(Pull) == 40 && sizeof(Chunk) == 16 && sizeof(Offer) == 48);
static_assert(sizeof(Request) == 48 && sizeof(Refusal) == 32 && sizeof(NativeKey) == 48);
static_assert(sizeof(RevokeKey) == 16 && sizeof(Acknowledge) == 16 && sizeof(Credit) == 24);

/// In place, since every header is made of words alone.
template <typename Header>
Head words(const Header& header) noexcept {
  return {reinterpret_cast<const std::uint64_t*>(&header), sizeof(Header) / 8};
}

/// Thrown for a frame that no correct peer sends. It ends that peer's connection.
[[noreturn]] void reject(const char* fault);

inline void require(bool condition, const char* fault) {
  if (!condition) [[unlikely]]
    reject(fault);
}

/// One field of a frame that is known to be long enough. Each must be read only once.
template <typename Field>
Field field(Bytes frame, std::size_t offset) noexcept {
  Field value;
  std::memcpy(&value, frame.data() + offset, sizeof value);
  return value;
}

/// The head is a copy, because the peer may be able to change the frame while we look at it.
template <typename Header>
struct Frame {
  explicit Frame(Bytes bytes) {
    require(bytes.size() >= sizeof head, "a frame is shorter than its head");
    std::memcpy(&head, bytes.data(), sizeof head);
    body = bytes.subspan(sizeof head);
  }

  Header head;
  Bytes body;
};

}  // namespace weft::wire
