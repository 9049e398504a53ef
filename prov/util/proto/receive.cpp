#include "proto/receive.hpp"

#include "base/text.hpp"
#include "proto/inflow.hpp"
#include "proto/lifecycle.hpp"

namespace weft {
namespace {

/// Moving on to the next buffer loses nothing; truncating would.
bool must_pass_on(const Receive& multi, std::size_t size) {
  return size > multi.buffer.size() && multi.slices.touched;
}

void release_if_finished(Engine& engine, Receive& multi) noexcept {
  if (multi.slices.posted || multi.slices.open != 0) return;
  const fi_cq_tagged_entry entry{.op_context = multi.context, .flags = FI_MULTI_RECV};
  if (multi.slices.error != 0) {
    engine.receives.fail(entry, multi.slices.error, {}, engine.counters.receive);
  } else {
    engine.receives.succeed(engine.receives.effective(FI_COMPLETION), {entry, FI_ADDR_NOTAVAIL}, nullptr);
  }
  free_receive(engine, multi);
}

void unpost(Engine& engine, Receive& receive) noexcept {
  engine.mailbox(receive.flags).posted.erase(receive);
  receive.slices.posted = false;
}

void fail_posted(Engine& engine, Receive& receive, const Failure& failure) noexcept {
  unpost(engine, receive);
  if (!is_multi(receive)) {
    return fail_receive(engine, receive, {receive.pattern.tag, 0, 0, receive.flags & (FI_MSG | FI_TAGGED)},
                        failure);
  }
  receive.slices.error = failure.error;
  release_if_finished(engine, receive);
}

fi_cq_tagged_entry entry_for(const Receive& receive, const Envelope& envelope, std::size_t size) {
  return {receive.context,
          FI_RECV | envelope.flags,
          size,
          receive.whole != nullptr ? receive.buffer.start() : nullptr,
          envelope.data,
          envelope.tag};
}

void end_receive(Engine& engine, Receive& receive) noexcept {
  Receive* const whole = receive.whole;
  free_receive(engine, receive);
  if (whole == nullptr) return;
  --whole->slices.open;
  release_if_finished(engine, *whole);
}

void report_arrival(Engine& engine, const fi_cq_tagged_entry& entry, std::uint64_t flags, Peer& peer,
                    Counter* counter) noexcept {
  const fi_addr_t source = engine.options.reports_sources ? engine.peers.index_of(peer) : FI_ADDR_NOTAVAIL;
  if (source == FI_ADDR_NOTAVAIL && engine.options.reports_unknown_sources) {
    engine.receives.fail(entry, FI_EADDRNOTAVAIL,
                         {reinterpret_cast<const char*>(&peer.address), sizeof(Address)}, nullptr);
    flags = 0;  // the data did arrive, so it counts as a success
  }
  engine.receives.succeed(flags, {entry, source}, counter);
}

/// Moves a stored message into the receive that `take` gives. Changes nothing if that or this throws.
template <typename Take>
void deliver(Stored& stored, Take take) {
  Connection& connection = *stored.connection;
  Engine& engine = connection.engine;
  const bool closed = connection.state == Connection::State::closed;
  if (stored.form == Stored::Form::whole) {
    Receive& receive = take();
    receive.buffer.write(0, stored.held());
    complete_receive(engine, receive, stored.envelope(), connection.peer);
  } else if (closed) {
    fail_receive(engine, take(), stored.envelope(), connection.failure);
  } else if (stored.broken) {
    fail_receive(engine, take(), stored.envelope(), Failure(FI_ECANCELED));
  } else {
    Inflow& inflow = Inflow::start(connection, stored.envelope(), stored.sender, take);
    if (stored.form == Stored::Form::partial) {
      connection.partial_stored = nullptr;
      inflow.continue_eager(stored.held().first(connection.partial_offset));
    } else {
      wire::Readable first{};
      std::memcpy(&first, stored.held().data(), stored.held_size());
      inflow.pull(first);
    }
  }
  discard(stored);
}

/// Hands stored messages to a multi-receive buffer that has just been posted.
void fill_from_store(Engine& engine, Receive& multi) noexcept {
  ++multi.slices.open;  // keeps it alive here
  try {
    while (multi.slices.posted) {
      auto* const stored = static_cast<Stored*>(engine.untagged.unexpected.find(multi.pattern));
      if (stored == nullptr) break;
      if (must_pass_on(multi, stored->size)) {
        unpost(engine, multi);
      } else {
        deliver(*stored, [&]() -> Receive& { return take_receive(engine, multi, stored->size); });
      }
    }
  } catch (const std::exception&) {
    unpost(engine, multi);  // it must not take newer messages while older ones wait
  }
  --multi.slices.open;
  release_if_finished(engine, multi);
}

void deliver_to_new_receive(Stored& stored, Receive& receive) {
  try {
    deliver(stored, [&]() -> Receive& { return receive; });
  } catch (...) {
    free_receive(stored.connection->engine, receive);
    throw;
  }
}

/// Null for any source.
Peer* directed_at(Engine& engine, fi_addr_t source) {
  if (source == FI_ADDR_UNSPEC || !engine.options.directed_receives) return nullptr;
  Peer* const peer = engine.peers.cached(source);
  return peer != nullptr ? peer : &engine.peers.at(source);
}

match::Pattern pattern_for(const Peer* peer, std::uint64_t tag, std::uint64_t ignore) {
  return {tag, ignore, peer != nullptr ? peer->address.id : match::kAnySource};
}

}  // namespace

Receive* find_receive(Engine& engine, const Envelope& envelope, EndpointId source) noexcept {
  for (;;) {
    auto* const receive =
        static_cast<Receive*>(engine.mailbox(envelope.flags).posted.find({envelope.tag, source}));
    if (receive == nullptr || !is_multi(*receive) || !must_pass_on(*receive, envelope.size)) return receive;
    unpost(engine, *receive);
    release_if_finished(engine, *receive);
  }
}

Receive& take_receive(Engine& engine, Receive& found, std::size_t size) {
  if (!is_multi(found)) {
    unpost(engine, found);
    return found;
  }
  Receive& slice = new_receive(engine, found.pattern, found.context, found.flags & ~FI_MULTI_RECV,
                               found.buffer.start(), std::min(size, found.buffer.size()));
  slice.whole = &found;
  ++found.slices.open;
  if (used_up(found, size)) unpost(engine, found);
  carve(found, slice.buffer.size());
  return slice;
}

void complete_receive(Engine& engine, Receive& receive, const Envelope& envelope, Peer& peer) noexcept {
  const std::size_t room = receive.buffer.size();
  if ((receive.flags & FI_DISCARD) != 0) {
    report_arrival(engine, entry_for(receive, envelope, envelope.size), receive.flags, peer, nullptr);
  } else if (envelope.size <= room) {
    report_arrival(engine, entry_for(receive, envelope, envelope.size), receive.flags, peer,
                   engine.counters.receive);
  } else {
    engine.receives.fail(entry_for(receive, envelope, room), FI_ETRUNC, {}, engine.counters.receive,
                         envelope.size - room);
  }
  end_receive(engine, receive);
}

void fail_receive(Engine& engine, Receive& receive, const Envelope& envelope,
                  const Failure& failure) noexcept {
  engine.receives.fail(entry_for(receive, envelope, 0), failure.error, failure.cause(),
                       engine.counters.receive);
  end_receive(engine, receive);
}

ssize_t post_receive(Engine& engine, fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context,
                     std::uint64_t flags, const Pieces& buffer) {
  if (engine.receives.open >= limits::kPostedReceives || !engine.receives.make_room()) return -FI_EAGAIN;
  Peer* const peer = directed_at(engine, source);
  Receive& receive = new_receive(engine, pattern_for(peer, tag, ignore), context, flags, buffer);
  Mailbox& mailbox = engine.mailbox(flags);
  if (is_multi(receive)) {
    receive.slices = {.least_free = engine.options.least_multi_receive, .posted = true};
    mailbox.posted.push(receive);
    fill_from_store(engine, receive);
  } else if (auto* const stored = static_cast<Stored*>(mailbox.unexpected.find(receive.pattern))) {
    deliver_to_new_receive(*stored, receive);
    return 0;
  } else {
    mailbox.posted.push(receive);
  }
  if (peer != nullptr && peer->open_connections == 0) await_peer(engine, *peer);
  return 0;
}

ssize_t peek(Engine& engine, fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context,
             std::uint64_t flags) {
  engine.progress();  // a caller that reads one completion for each peek might otherwise never poll
  if (engine.receives.crowded()) return -FI_EAGAIN;
  const match::Pattern pattern = pattern_for(directed_at(engine, source), tag, ignore);
  auto* const stored = static_cast<Stored*>(engine.tagged.unexpected.find(pattern));
  if (stored == nullptr) {
    engine.receives.fail({.op_context = context, .flags = FI_RECV | FI_TAGGED, .tag = tag}, FI_ENOMSG, {},
                         nullptr);
  } else if ((flags & FI_DISCARD) != 0) {
    if (!engine.receives.make_room()) return -FI_EAGAIN;
    deliver_to_new_receive(*stored, new_receive(engine, pattern, context, flags));
  } else {
    if ((flags & FI_CLAIM) != 0) {
      if (!engine.claimed.emplace(context, stored).second)
        refuse(FI_EINVAL, "this context has claimed a message already");
      engine.tagged.unexpected.erase(*stored);
      stored->claimed = true;
    }
    const fi_cq_tagged_entry entry{context,      FI_RECV | stored->flags, stored->size, nullptr,
                                   stored->data, stored->key.tag};
    report_arrival(engine, entry, flags, stored->connection->peer, nullptr);
  }
  return 0;
}

ssize_t receive_claimed(Engine& engine, void* context, std::uint64_t flags, const Pieces& buffer) {
  const auto claim = engine.claimed.find(context);
  if (claim == engine.claimed.end()) refuse(FI_EINVAL, "FI_CLAIM with a context that has claimed no message");
  if (!engine.receives.make_room()) return -FI_EAGAIN;
  deliver_to_new_receive(*claim->second, new_receive(engine, match::Pattern{}, context, flags, buffer));
  engine.claimed.erase(claim);
  return 0;
}

bool cancel_receive(Engine& engine, void* context) noexcept {
  for (Mailbox* mailbox : {&engine.tagged, &engine.untagged}) {
    if (match::Posted* const posted = mailbox->posted.find_by_context(context)) {
      fail_posted(engine, static_cast<Receive&>(*posted), Failure(FI_ECANCELED));
      return true;
    }
  }
  return false;
}

void fail_receives_from_mourned_peers(Engine& engine) {
  for (Mailbox* mailbox : {&engine.tagged, &engine.untagged}) {
    for (match::Posted* posted : mailbox->posted.entries()) {
      const Peer* const peer = engine.peers.find(posted->pattern.source);
      if (peer == nullptr || !peer->mourned || peer->open_connections != 0) continue;
      fail_posted(engine, static_cast<Receive&>(*posted), peer->failure);
    }
  }
}

void drop_receive(Engine& engine, Receive& receive) noexcept {
  Receive* const whole = receive.whole;
  free_receive(engine, receive);
  if (whole != nullptr && --whole->slices.open == 0 && !whole->slices.posted) free_receive(engine, *whole);
}

void drop_receives(Engine& engine) noexcept {
  for (Mailbox* mailbox : {&engine.tagged, &engine.untagged}) {
    mailbox->posted.for_each([&](match::Posted& posted) {
      auto& receive = static_cast<Receive&>(posted);
      receive.slices.posted = false;
      if (!is_multi(receive) || receive.slices.open == 0) free_receive(engine, receive);
    });
    while (!mailbox->unexpected.empty()) discard(static_cast<Stored&>(mailbox->unexpected.oldest()));
  }
  for (const auto& claim : engine.claimed) discard(*claim.second);
}

}  // namespace weft
