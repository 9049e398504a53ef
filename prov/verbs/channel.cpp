#include "verbs/channel.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

namespace weft::verbs {

VerbsChannel::VerbsChannel(Sender& sender, const Services& services, const Address& address, const Route& way,
                           std::uint64_t number, std::uint32_t first_request)
    : Connection(address, way, number, first_request), sender_(sender), services_(services) {
  max_body = std::min(way.frame_size, services.connector.port().route.frame_size) -
             kMaxHeadWords * sizeof(Head::value_type);
  writes_land_when_done = way.acknowledges_placement != 0;
}

bool VerbsChannel::send(Head head, Bytes body, Urgency urgency) noexcept {
  if (!sender_.may_send_quietly(messages, head.size_bytes() + body.size())) [[unlikely]] {
    return send_slowly(head, body, urgency);
  }
  const int error = sender_.send_quietly(messages, head, body);
  return error == 0 || quiet_send_failed(error);
}

bool VerbsChannel::quiet_send_failed(int error) noexcept {
  sender_.take_back(messages);
  return accepted(error);
}

bool VerbsChannel::accepted(int result) noexcept {
  if (result != 0 && result != Sender::kFull) fail({FI_EIO, "ibv_post_send failed", fi_strerror(result)});
  return result == 0;
}

template <typename Post>
bool VerbsChannel::submit(Lane& lane, Post post) noexcept {
  if (lane.phase == Lane::Phase::held) {
    const std::lock_guard guard(services_.control);
    if (state == State::broken) return false;
    take_over(lane);
    return accepted(post());
  }
  return lane.phase == Lane::Phase::open && accepted(post());
}

bool VerbsChannel::send_slowly(Head head, Bytes body, Urgency urgency) noexcept {
  return submit(messages, [&] { return sender_.send(messages, head, body, urgency); });
}

bool VerbsChannel::start(Transfer& transfer) noexcept {
  const bool own = transfer.purpose == Purpose::message && transfer.kind == Transfer::Kind::read;
  if (!own && !application) {
    const std::lock_guard guard(services_.control);
    if (state == State::broken) return false;
    application.reset(new (std::nothrow) Lane(*this, ~messages.posted));
    if (!application) {
      services_.connector.report(*this);  // so that a caller who sleeps tries again
      return false;
    }
    services_.connector.call_application(*this);
  }
  Lane& lane = own ? messages : *application;
  return submit(lane, [&] { return sender_.start(lane, transfer); });
}

void VerbsChannel::probe() noexcept {
  if (messages.phase == Lane::Phase::open) accepted(sender_.probe(messages));
}

void VerbsChannel::take_over(Lane& lane) noexcept {
  const std::lock_guard guard(services_.control);
  if (lane.phase == Lane::Phase::held && lane.connected) sender_.set_phase(lane, Lane::Phase::open);
}

void VerbsChannel::shut() noexcept {
  for (Lane* const lane : {&messages, application.get()}) {
    if (lane != nullptr && lane->phase != Lane::Phase::failed) sender_.set_phase(*lane, Lane::Phase::shut);
  }
}

void VerbsChannel::fail(const Failure& cause, Letter::Kind notice) noexcept {
  const std::lock_guard guard(services_.control);
  services_.connector.fail(*this, cause, notice);
  services_.connector.report(*this);
  shut();
}

void VerbsChannel::close() noexcept {
  if (std::exchange(given_up, true)) return;
  delivering = false;
  fail({FI_ECANCELED, "this end closed the connection"}, Letter::Kind::closed);
}

}  // namespace weft::verbs
