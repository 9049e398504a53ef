// The caller's side of receiving: posting, peeking, cancelling, and reporting.
#pragma once

#include "proto/engine.hpp"

namespace weft {

/// What a completion says of a message.
struct Envelope {
  std::uint64_t tag;
  std::uint64_t data;
  std::size_t size;
  /// Within wire::kMessageFlags.
  std::uint64_t flags;
};

struct Receive : match::Posted {
  /// A multi-receive buffer hands out slices, which are receives of their own. Its `buffer` is what is left.
  struct Slices {
    std::size_t least_free;
    std::size_t open;
    bool posted;
    bool touched;
    /// What its release reports, if not 0.
    int error;
  };

  template <typename... Buffer>
  Receive(const match::Pattern& wanted, void* callers_context, std::uint64_t callers_flags,
          Buffer&&... pieces) noexcept
      : flags(callers_flags), buffer(pieces...) {
    pattern = wanted;
    context = callers_context;
  }

  /// As Outlet::effective gives them, with FI_MSG or FI_TAGGED.
  std::uint64_t flags;
  /// For a slice, its multi-receive buffer.
  Receive* whole = nullptr;
  Pieces buffer;
  /// Only with FI_MULTI_RECV.
  Slices slices;
};

inline bool is_multi(const Receive& receive) noexcept { return (receive.flags & FI_MULTI_RECV) != 0; }

/// Takes the next `size` bytes of a multi-receive buffer.
inline std::byte* carve(Receive& multi, std::size_t size) noexcept {
  std::byte* const start = multi.buffer.start();
  multi.buffer = Pieces(start + size, multi.buffer.size() - size);
  multi.slices.touched = true;
  return start;
}

/// Whether a multi-receive buffer is released once `size` more bytes of it are gone.
inline bool used_up(const Receive& multi, std::size_t size) noexcept {
  return size >= multi.buffer.size() || multi.buffer.size() - size < multi.slices.least_free;
}

template <typename... Args>
[[gnu::always_inline]] inline Receive& new_receive(Engine& engine, Args&&... args) {
  Receive& receive = *new (engine.blocks.allocate(sizeof(Receive))) Receive(args...);
  ++engine.receives.open;
  return receive;
}

[[gnu::always_inline]] inline void free_receive(Engine& engine, Receive& receive) noexcept {
  --engine.receives.open;
  engine.blocks.release(&receive, sizeof(Receive));
}

/// A message that waits for a receive. What it holds follows it in memory.
struct Stored : match::Unexpected {
  enum class Form : std::uint8_t {
    /// Holds the payload.
    whole,
    /// Holds room for the payload, which is still arriving.
    partial,
    announced,
    /// Announced, and holds the first offer.
    offered,
  };

  [[nodiscard]] Envelope envelope() const noexcept { return {key.tag, data, size, flags}; }
  [[nodiscard]] std::size_t held_size() const noexcept { return held_size(form, size); }
  static std::size_t held_size(Form form, std::size_t size) noexcept {
    return form == Form::announced ? 0 : form == Form::offered ? sizeof(wire::Readable) : size;
  }
  [[nodiscard]] std::span<std::byte> held() noexcept {
    return {reinterpret_cast<std::byte*>(this + 1), held_size()};
  }

  Connection* connection;
  std::uint64_t data;
  std::size_t size;
  /// The sender's task, unless it is whole.
  wire::TaskId sender : wire::kTaskIdBits;
  std::uint64_t flags : 19;
  Form form : 2;
  /// Its payload will never come.
  bool broken : 1;
  bool claimed : 1;
};

/// Queues an unexpected message. The caller fills in what it holds.
Stored& store(Connection& connection, const Envelope& envelope, Stored::Form form, wire::TaskId sender);
/// Takes it out of its queue, and frees it.
void discard(Stored& stored) noexcept;
/// The rest of the connection's partial message will not come.
void break_partial_message(Connection& connection) noexcept;

/// The oldest posted receive that takes this message, or null.
Receive* find_receive(Engine& engine, const Envelope& envelope, EndpointId source) noexcept;
/// The receive that the message goes into: `found` itself, now out of its queue, or a slice of it.
Receive& take_receive(Engine& engine, Receive& found, std::size_t size);

/// Reports a receive whose buffer holds all of the message that fits, and frees it.
void complete_receive(Engine& engine, Receive& receive, const Envelope& envelope, Peer& peer) noexcept;
void fail_receive(Engine& engine, Receive& receive, const Envelope& envelope,
                  const Failure& failure) noexcept;

/// Posts a plain receive if that needs no search and no call. Otherwise does nothing.
[[gnu::always_inline]] inline bool post_at_once(Engine& engine, fi_addr_t source, std::uint64_t tag,
                                                std::uint64_t ignore, void* context, std::uint64_t flags,
                                                void* start, std::size_t size) noexcept {
  Mailbox& mailbox = engine.mailbox(flags);
  if ((flags & FI_MULTI_RECV) != 0 || !mailbox.unexpected.empty() || !engine.receives.has_room())
    return false;
  EndpointId sender = match::kAnySource;
  if (source != FI_ADDR_UNSPEC && engine.options.directed_receives) {
    const Peer* const peer = engine.peers.cached(source);
    if (peer == nullptr || peer->open_connections == 0) return false;
    sender = peer->address.id;
  }
  if (!engine.blocks.has_spare(sizeof(Receive))) return false;
  mailbox.posted.push(new_receive(engine, match::Pattern{tag, ignore, sender}, context, flags, start, size));
  return true;
}

/// Any receive but a peek or a claim. Returns what the call does.
ssize_t post_receive(Engine& engine, fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context,
                     std::uint64_t flags, const Pieces& buffer);

/// FI_PEEK, perhaps with FI_CLAIM or FI_DISCARD.
ssize_t peek(Engine& engine, fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context,
             std::uint64_t flags);
/// FI_CLAIM without FI_PEEK, perhaps with FI_DISCARD.
ssize_t receive_claimed(Engine& engine, void* context, std::uint64_t flags, const Pieces& buffer);

/// Returns false if no posted receive has this context.
bool cancel_receive(Engine& engine, void* context) noexcept;
void fail_receives_from_mourned_peers(Engine& engine);
void drop_receives(Engine& engine) noexcept;
/// Frees a receive that is not posted, without a completion.
void drop_receive(Engine& engine, Receive& receive) noexcept;

}  // namespace weft
