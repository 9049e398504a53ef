#include "endpoint/stall_watch.hpp"

#include "base/text.hpp"
#include "proto/receive.hpp"

namespace weft {
namespace {

constexpr std::size_t kPeersListed = 8;

std::uint64_t activity_of(Engine& engine) {
  std::uint64_t sum = engine.other_frames;
  for (const Lane* lane : engine.lanes())
    sum += lane->statistics.received_messages + lane->statistics.eager_messages;
  return sum;
}

std::string peer_name(Engine& engine, EndpointId id) {
  if (id == match::kAnySource) return "any peer";
  Peer* const peer = engine.peers.find(id);
  const fi_addr_t index = peer != nullptr ? engine.peers.index_of(*peer) : FI_ADDR_NOTAVAIL;
  return index == FI_ADDR_NOTAVAIL ? text("peer {:016x}", id) : text("peer {:016x} (address {})", id, index);
}

std::string link_state(const Connection& connection) {
  const char* const state = connection.state == Connection::State::opening   ? "setting up"
                            : connection.state == Connection::State::closing ? "closing"
                            : connection.requests.empty()                    ? "connected"
                            : connection.credit.messages == 0                ? "out of credit"
                                                                             : "full or fenced";
  return text("on the {} link, {}", connection.lane.name, state);
}

std::string describe_mailbox(Engine& engine, const Mailbox& mailbox, const char* kind) {
  std::string report;
  if (const std::vector<match::Posted*> posted = mailbox.posted.entries(); !posted.empty()) {
    const match::Pattern& oldest = posted.front()->pattern;
    report += text("; {} posted {} receives, the oldest for tag {:#x} ignoring {:#x} from {}", posted.size(),
                   kind, oldest.tag, oldest.ignore, peer_name(engine, oldest.source));
    if (const Peer* const peer = engine.peers.find(oldest.source)) {
      report += peer->outgoing != nullptr ? text(" {}", link_state(*peer->outgoing))
                : peer->left              ? ", which has closed"
                                          : ", not connected";
    }
  }
  if (!mailbox.unexpected.empty()) {
    const Key oldest = mailbox.unexpected.oldest().key;
    report += text("; the oldest unexpected {} message has tag {:#x} from {}", kind, oldest.tag,
                   peer_name(engine, oldest.source));
  }
  return report;
}

std::string describe(Engine& engine) {
  std::string report = describe_mailbox(engine, engine.tagged, "tagged") +
                       describe_mailbox(engine, engine.untagged, "untagged");
  std::size_t waiting = 0;
  for (const Connection& connection : engine.connections) {
    if (connection.tasks.empty() || ++waiting > kPeersListed) continue;
    report += text("; {} transfers wait for {} {}", connection.tasks.size(),
                   peer_name(engine, connection.peer_id), link_state(connection));
  }
  return waiting > kPeersListed ? report + text("; and for {} more peers", waiting - kPeersListed) : report;
}

}  // namespace

StallWatch::StallWatch(Engine& engine, const Control& control, std::chrono::seconds patience)
    : engine_(engine), control_(control), patience_(patience), quiet_since_(control.now()) {
  engine.on_tick = [this] { look(); };
  engine.request_tick();
}

void StallWatch::look() noexcept {
  engine_.request_tick();
  const bool pending = engine_.transmits.open != 0 || engine_.receives.open != 0;
  const std::uint64_t activity = activity_of(engine_);
  if (std::exchange(activity_, activity) != activity || !pending) {
    quiet_since_ = control_.now();
    reported_ = false;
  }
  if (control_.now() - quiet_since_ < patience_ || std::exchange(reported_, true)) return;
  try {
    warn("endpoint {:016x} has stalled, with no progress for {} s{}", engine_.id, patience_.count(),
         describe(engine_));
  } catch (const std::bad_alloc&) {
    reported_ = false;
  }
}

}  // namespace weft
