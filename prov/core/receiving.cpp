// What arrives from the provider. Anyone may have sent it, until its token or greeting shows otherwise.
#include <algorithm>

#include "base/text.hpp"
#include "exchange.hpp"

namespace weft::core {
namespace {

[[noreturn]] void reject(const char* what) { refuse(FI_EIO, "the peer broke the protocol with {}", what); }

Items::iterator find_early(Conversation& channel, Count sequence) noexcept {
  return std::find_if(channel.early.begin(), channel.early.end(),
                      [sequence](Item& item) { return static_cast<Copy&>(item).sequence == sequence; });
}

}  // namespace

void Exchange::on_received(Buffer& buffer, std::size_t size, Frames frames) noexcept {
  const std::optional<wire::Message> message = wire::parse({buffer.message, size});
  const auto found = message ? channels_.find(message->header.token) : channels_.end();
  Conversation* const channel = found != channels_.end() ? &found->second : nullptr;
  try {
    if (channel == nullptr) {
      if (message) on_unknown_token(*message);
    } else if (channel->state <= State::ending) {
      last_heard_ = channel;
      if (!channel->hear(message->header)) reject("credit that we never spent");
      if (message->kind() == wire::Kind::frame || message->kind() == wire::Kind::bundle) {
        on_frame(*channel, *message, frames == Frames::lent ? &buffer : nullptr);
      } else {
        on_notice(*channel, *message);
      }
      if (channel->farewell && !channel->inflow.has_gap()) on_farewell(*channel);
    }
  } catch (const std::exception& failure) {
    if (channel != nullptr) {
      end_for(*channel, failure);
    } else {
      warn("cannot accept a peer: {}", failure.what());
    }
  }
  if (!buffer.is_linked()) port_.recycle(buffer);
}

void Exchange::on_farewell(Conversation& channel) noexcept {
  if (channel.farewell != wire::Kind::gone) {
    return end(channel, FI_ECONNRESET, "the peer closed the channel", Outlook::peer_may_live);
  }
  // Another channel may never hear of it: a bye that completes before its hello is dropped.
  for (auto [entry, last] = by_peer_.equal_range(channel.peer.id); entry != last; ++entry) {
    Conversation& each = *entry->second;
    each.farewell = wire::Kind::gone;
    if (!each.inflow.has_gap()) end(each, FI_ECONNRESET, "the peer closed its endpoint", Outlook::peer_gone);
  }
}

void Exchange::on_unknown_token(const wire::Message& message) {
  if (message.kind() != wire::Kind::hello && message.kind() != wire::Kind::ping) return;
  const auto greeting = message.as<wire::Greeting>();
  // A stranger gets no answer, or it could make us connect wherever it liked.
  if (greeting.target != self_.id || !greeting.sender.valid() ||
      greeting.sender.network_code != self_.network_code) {
    return;
  }

  Conversation& channel = make_channel(greeting.sender, message.header.token);
  if (message.kind() == wire::Kind::ping || greeting.terms.capacity != domain_.choice.capacity) {
    // Our terms let the peer name both values.
    channel.state = State::forgotten;
    channel.owe(message.kind() == wire::Kind::ping ? wire::Kind::reset : wire::Kind::welcome);
    flush(channel);
    return;
  }

  for (auto [entry, last] = by_peer_.equal_range(greeting.sender.id); entry != last; ++entry) {
    Conversation& older = *entry->second;
    if (older.peer_serial != 0 && older.peer_serial < greeting.oldest_serial) {
      end(older, FI_ECONNRESET, "the peer connected anew", Outlook::peer_may_live);
    }
  }
  channel.peer_serial = greeting.terms.serial;
  channel.opening.role = Item::Role::accepted;
  // It opens in finish_endings() if that has work, so that an older channel's closure is reported first.
  if (ending_.empty()) {
    become_open(channel);
  } else {
    accepting_.push_back(channel.opening);
  }
}

void Exchange::become_open(Conversation& channel) noexcept {
  if (channel.state != State::connecting) return;
  channel.state = State::open;
  channel.opened = true;
  port_.replenish(++open_channels_);
  channel.vigil.heard = true;
  channel.vigil.repeats_hello = false;
  // The provider hands this peer's connection to whoever had its address before, with no sign of a break.
  if (channel.route->second.users > 1) {
    for (auto& [token, other] : channels_) {
      if (other.route == channel.route && other.peer.id != channel.peer.id) other.vigil.disconnected = true;
    }
  }
  if (channel.opening.role == Item::Role::accepted) channel.owe(wire::Kind::welcome);
  reports_.push_back(channel.opening);
  flush(channel);
}

void Exchange::on_frame(Conversation& channel, const wire::Message& message, Buffer* lendable) {
  // A frame may complete before the welcome that was sent ahead of it.
  if (channel.state == State::connecting && channel.opening.role == Item::Role::ready) become_open(channel);
  if (!channel.opened) return;

  Inflow& inflow = channel.inflow;
  const Count sequence = message.header.sequence;
  const int ahead = lead(sequence, inflow.expected());
  if (ahead < 0 || ahead >= kWindow + kReplyReserve) reject("a frame out of sequence");
  if (!inflow.charge(message.payload.size())) reject("a frame beyond its credit");

  if (ahead > 0) {
    if (find_early(channel, sequence) != channel.early.end()) reject("a repeated frame");
    channel.early.push_back(*new Copy(channel, message));
    inflow.note_sent(sequence);
    return;
  }

  if (lendable != nullptr) {
    lendable->channel = &channel;
    lendable->bundled = message.kind() == wire::Kind::bundle;
    lendable->frame = message.payload;
    reports_.push_back(*lendable);
    ++lent_;
  } else {
    reports_.push_back(*new Copy(channel, message));
  }
  inflow.advance();
  channel.vigil.gap_for = {};
  for (Items::iterator next; (next = find_early(channel, inflow.expected())) != channel.early.end();) {
    reports_.splice(reports_.end(), channel.early, next);
    inflow.advance();
  }
}

void Exchange::on_welcome(Conversation& channel, const wire::Welcome& terms) {
  if (channel.opening.role != Item::Role::ready) reject("a welcome that we did not ask for");
  if (terms.capacity != domain_.choice.capacity) {
    refuse(FI_EINVAL, "the peer's messages hold {} bytes and ours {}; give both the same {}", terms.capacity,
           domain_.choice.capacity, kProviderSetting.variable());
  }
  channel.peer_serial = terms.serial;
  become_open(channel);
}

void Exchange::on_notice(Conversation& channel, const wire::Message& message) {
  channel.inflow.note_sent(message.header.sequence);
  switch (message.kind()) {
    case wire::Kind::welcome:
      on_welcome(channel, message.as<wire::Welcome>());
      break;
    case wire::Kind::ping:
      channel.owe(wire::Kind::status);
      break;
    case wire::Kind::status:
      channel.vigil.draining = false;
      if (!channel.outflow.note_arrived(static_cast<Count>(message.as<wire::Status>().arrived))) {
        reject("word of frames that we never sent");
      }
      break;
    case wire::Kind::ask_lane:
      channel.reading.peer_reads = true;
      channel.owe(wire::Kind::lane);
      break;
    case wire::Kind::lane:
      on_lane(channel, message.as<wire::Lane>());
      break;
    case wire::Kind::bye:
    case wire::Kind::gone:
      channel.farewell = message.kind();
      break;
    case wire::Kind::reset:
      channel.farewell = message.kind();
      end(channel, FI_ECONNRESET, "the peer no longer knows the channel", Outlook::peer_may_live);
      break;
    case wire::Kind::hello:
    case wire::Kind::frame:
    case wire::Kind::bundle:
      break;
  }
  if (channel.state == State::open) flush(channel);
}

}  // namespace weft::core
