// RMA reads, which go between the two sides' lanes. When a channel closes under a read, its lane is replaced.
// That also fails other channels' reads, which are harmless to repeat.
#include "base/text.hpp"
#include "exchange.hpp"

namespace weft::core {
namespace {

constexpr std::size_t kReadsPerChannel = 16;

}  // namespace

bool Exchange::start(Conversation& channel, Transfer& transfer) noexcept {
  const std::lock_guard guard(domain_.mutex);
  stir();
  if (!channel.live() || channel.reading.count >= kReadsPerChannel) return false;
  auto* const read = new (std::nothrow) Read(channel, transfer);
  if (read == nullptr) {
    end_for(channel, std::bad_alloc());
    return false;
  }
  ++channel.reading.count;
  channel.reading.waiting.push_back(*read);
  flush(channel);
  return true;
}

bool Exchange::flush_reads(Conversation& channel) {
  Conversation::Reading& reading = channel.reading;
  if (reading.waiting.empty() || channel.state != State::open) return true;
  if (!reading.route || reading.doubt != 0) {
    if (!std::exchange(reading.asked, true)) channel.owe(wire::Kind::ask_lane);
    return flush_owed(channel);
  }

  port_.open_lane();
  while (!reading.waiting.empty()) {
    auto& read = static_cast<Read&>(reading.waiting.front());
    const long result = port_.read(read, *reading.route);
    if (result == -FI_EAGAIN) return false;
    domain_.check(result, "fi_read");
    read.generation = reading.generation;
    reading.posted.push_back(pop(reading.waiting));
    reading.unreachable_for = {};
  }
  return true;
}

void Exchange::on_read(Read& read, int error) noexcept {
  Conversation& channel = *read.channel;
  Conversation::Reading& reading = channel.reading;
  read.unlink();
  if (error == 0) {
    --reading.count;
    channel.vigil.heard = true;
    reports_.push_back(read);
    return;
  }
  reading.waiting.push_back(read);
  if (read.generation == reading.generation) reading.doubt = error;
  flush(channel);
}

void Exchange::on_lane(Conversation& channel, const wire::Lane& lane) {
  Conversation::Reading& reading = channel.reading;
  reading.asked = false;
  if (lane.generation > reading.generation) {
    const Port::Route route = port_.add_lane_route(lane.name);
    if (reading.route) reading.old_routes.push_back(*reading.route);
    reading.route = route;
    reading.generation = lane.generation;
    reading.doubt = 0;
  } else if (lane.generation == reading.generation && reading.doubt != 0) {
    refuse(FI_EIO, "a read failed: {}", fi_strerror(reading.doubt));
  }
}

void Exchange::replace_lane() noexcept {
  port_.close_lane();
  for (auto& [token, channel] : channels_) {
    channel.reading.waiting.splice(channel.reading.waiting.begin(), channel.reading.posted);
    if (!channel.live()) continue;
    if (channel.reading.peer_reads) channel.owe(wire::Kind::lane);
    flush(channel);
  }
}

}  // namespace weft::core
