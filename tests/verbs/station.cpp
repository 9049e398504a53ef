#include "station.hpp"

#include <cstring>

#include "base/hash.hpp"
#include "verbs_link.hpp"

namespace weft::verbs::test {
namespace {

int new_node() {
  static int last = 0;
  fake::set_node(++last);
  return last;
}

std::byte body_byte(std::size_t frame, std::size_t offset) {
  return static_cast<std::byte>(frame * 7 + offset + offset / 251);
}

/// Heads take every length in turn, but stay short enough for small frames to go inline.
std::size_t head_words(std::size_t frame) { return 1 + frame % kMaxHeadWords; }

}  // namespace

bool Contact::send(std::size_t body_size, Urgency urgency) {
  require(channel != nullptr && body_size <= channel->max_body, "the test sends what the channel takes");
  std::array<std::uint64_t, kMaxHeadWords> head{};
  head.fill(std::uint64_t{body_size} << 32 | sent);
  std::vector<std::byte> body(body_size);
  for (std::size_t offset = 0; offset < body_size; ++offset) body[offset] = body_byte(sent, offset);
  if (!channel->send({head.data(), head_words(sent)}, body, urgency)) return false;
  ++sent;
  return true;
}

std::size_t Contact::fill(std::size_t body_size) {
  std::size_t count = 0;
  while (send(body_size)) ++count;
  return count;
}

bool Contact::start(Transfer& transfer) {
  if (!channel->start(transfer)) return false;
  ++transfers;
  return true;
}

Station::Station(Control& control, std::chrono::milliseconds peer_timeout) : node(new_node()) {
  open(kLinkType, mix(static_cast<std::uint64_t>(node), 1), control, peer_timeout);
}

bool Station::poll() {
  if (!link || link->arm()) return false;
  for (int turn = 0; !link->arm(); ++turn) {
    require(turn < 100'000, "a link with nothing to do lets its caller sleep");
    link->poll();
  }
  return true;
}

void Station::kill() {
  fake::cut_off(node);
  link.reset();
}

std::unique_ptr<Registration> Station::enroll(std::span<std::uint8_t> bytes, Access access,
                                              Purpose purpose) const {
  return link->registrar()->enroll({address_of(bytes.data()), bytes.size()}, access, purpose);
}

void Station::on_recorded(Event event, const Contact& contact) noexcept {
  if (event == Event::closed) {
    require(contact.transfers == 0, "transfers are returned before on_closed");
    if (contact.ready) ready_peers_.erase(contact.peer.id);
  } else {
    require(ready_peers_.insert(contact.peer.id).second,
            "a peer's old channel closes before its new one is ready");
  }
}

void Station::on_frame(Channel& channel, Bytes frame) noexcept {
  Contact& contact = contact_of(channel);
  require(contact.ready && !contact.given_up, "frames come only between ready and close");
  const std::size_t head_size = head_words(contact.received) * sizeof(std::uint64_t);
  require(frame.size() >= head_size, "a frame has its head");
  const Bytes body = frame.subspan(head_size);
  for (std::size_t offset = 0; offset < head_size; offset += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &frame[offset], sizeof word);
    require(word == (std::uint64_t{body.size()} << 32 | contact.received),
            "frames come whole, once and in order");
  }
  for (std::size_t offset = 0; offset < body.size(); ++offset) {
    require(body[offset] == body_byte(contact.received, offset), "a frame's body is what was sent");
  }
  ++contact.received;
  if (on_each_frame) on_each_frame(contact);
}

void Station::on_transfer(Channel& channel, Transfer& transfer, int error) noexcept {
  require(contact_of(channel).transfers-- != 0, "a transfer is returned once");
  outcomes[&transfer] = error;
}

Puppets::Puppets(Control& control)
    : port_((new_node(), choose_port(PortSettings::read()).port.value())),
      device_(Device::shared(port_.device)),
      plan_{.frame_size = kLeastFrameSize, .receives = 16, .completions = 64, .depth = 16, .letters = 128},
      queues_(*device_, plan_, kTimeout),
      mailbox_(*device_, port_, control, plan_.letters) {
  port_.route.mailbox = mailbox_.number();
  port_.route.frame_size = plan_.frame_size;
  mailbox_.listen([this](const Letter& letter) { on_letter(letter); });
}

Address Puppets::address(EndpointId id) const {
  Address result{
      .network_code = kLinkCode, .id = id, .network = std::bit_cast<decltype(result.network)>(port_.route)};
  result.seal();
  return result;
}

Letter Puppets::letter(Letter::Kind kind, EndpointId id, const Station& to) const {
  return {.to = to.address.id, .from = address(id), .route = port_.route, .my_serial = 1, .kind = kind};
}

void Puppets::connect(ibv_qp* pair, const Letter& letter) const {
  queues_.connect_pair(pair, 0, port_, letter.route, letter.pair, 0);
}

}  // namespace weft::verbs::test
