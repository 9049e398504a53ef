#include "station.hpp"

#include <cstring>

#include "base/hash.hpp"
#include "base/process.hpp"
#include "shm_link.hpp"

namespace weft::shm::test {

Frame make_frame(std::size_t size, std::uint64_t seed) {
  std::vector<std::uint64_t> words(size / kWord + 1);
  const std::uint64_t step = mix(seed, size) | 1;
  for (std::size_t index = 0; index < words.size(); ++index) words[index] = seed + index * step;
  const Bytes bytes = std::as_bytes(std::span(words)).first(size);
  return {bytes.begin(), bytes.end()};
}

bool Contact::send(const Frame& frame, std::size_t head_words, Urgency urgency) const {
  std::array<std::uint64_t, kMaxHeadWords> head{};
  std::memcpy(head.data(), frame.data(), head_words * kWord);
  return channel->send({head.data(), head_words}, Bytes(frame).subspan(head_words * kWord), urgency);
}

std::size_t Contact::fill(std::size_t size) const {
  std::size_t count = 0;
  while (send(make_frame(size, count))) ++count;
  return count;
}

bool Contact::got(std::size_t count, std::size_t size) const {
  std::size_t seed = 0;
  for (const Frame& frame : frames) {
    if (frame != make_frame(size, seed++)) return false;
  }
  return frames.size() == count;
}

Station::Station(Control& control, std::chrono::milliseconds peer_timeout) {
  open(kLinkType, random_id(), control, peer_timeout);
}

void Station::poll() {
  for (std::size_t before = ~std::size_t{0}; std::exchange(before, calls.size()) != calls.size();)
    link->poll();
}

void Station::on_frame(Channel& channel, Bytes frame) noexcept {
  Contact& contact = contact_of(channel);
  require(contact.ready && frame.size() >= kWord, "a frame comes on a ready channel, and has a head");
  contact.frames.emplace_back(frame.begin(), frame.end());
  calls += 'f';
  if (on_each_frame) on_each_frame(contact);
}

void Station::on_loan(Channel& channel, Bytes head, Loan& body) noexcept {
  Frame frame(head.begin(), head.end());
  frame.resize(head.size() + body.size);
  if (body.copy_to(frame.data() + head.size())) on_frame(channel, frame);
}

void Station::on_transfer(Channel&, Transfer&, int) noexcept { require(false, "no transfers on this link"); }

Puppet::Puppet(Station& station)
    : process(random_id()),
      address{.local_code = kLinkCode, .id = random_id()},
      listener(listen_as(process)),
      station_(station) {
  const LocalAddress local{LocalAddress::of(station.address).host, process};
  address.local = std::bit_cast<decltype(address.local)>(local);
  address.seal();
}

void Puppet::dial() {
  socket = call(process, LocalAddress::of(station_.address).process).socket;
  require(static_cast<bool>(socket), "the station's process takes calls");
}

void Puppet::pick_up() {
  socket = accept_call(listener, process).socket;
  require(static_cast<bool>(socket), "the station's process has called");
}

Message Puppet::hello() const {
  return {Message::Kind::hello, own_ring.slot(), address.id, station_.address.id, wake_socket.id(), address};
}

void Puppet::say(const Message& message, const Descriptor* attachment) const {
  require(send_message(socket, message, attachment) == 0, "the puppet can send");
}

std::optional<Message> Puppet::hear() {
  const Arrival arrival = peek_message(socket);
  if (arrival.outcome != Arrival::Outcome::message) return {};
  drop_message(socket);
  if (arrival.message.kind == Message::Kind::hello) {
    station_slot_ = arrival.message.slot;
    station_segment = PeerSegment(arrival.attachment.get(), station_slot_);
  }
  return arrival.message;
}

Contact& Puppet::connect(ManualControl& control) {
  dial();
  say(hello(), segment.file().get());
  control.run();
  station_.poll();
  require(hear().has_value() && station_.contacts.back().peer == address, "the station accepts the puppet");
  return station_.contacts.back();
}

void Puppet::die() {
  socket = {};
  listener = {};
}

void Puppet::lend(const void* start, std::size_t size, Verdict verdict) {
  constexpr pid_t kNoThread = 1 << 30;
  const auto now = static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  const LoanTerms terms{reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(size), kNoThread,
                        now, verdict};
  std::memcpy(&own_ring.ring().words[position_ % kRingBytes / kWord + 2], &terms, sizeof terms);
  write(kOnLoan | (kWord + sizeof terms));
}

void Puppet::write(std::uint32_t label, std::uint64_t second_word) {
  std::uint64_t* const entry = &own_ring.ring().words[position_ % kRingBytes / kWord];
  entry[1] = second_word;
  entry[0] = link_word(position_, label);
  position_ = position_after(position_, label <= kMaxRingFrame ? label : kWord);
}

}  // namespace weft::shm::test
