// RMA reads, which go between the two sides' lanes. When a channel closes under a read, its lane is replaced.
// That also fails other channels' reads, which are harmless to repeat.
#include <boost/container/static_vector.hpp>

#include "base/text.hpp"
#include "exchange.hpp"

namespace weft::core {
namespace {

constexpr std::size_t kReadsPerChannel = 16;
/// Over TCP each request costs both ends a system call or two. Behind this many, reads wait to share one.
constexpr std::size_t kLoneRequests = 2;
/// Reads share no larger request, because none of its reads ends before the last.
constexpr std::size_t kFullRequest = std::size_t{1} << 20;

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
    boost::container::static_vector<Read*, Port::kMostReads> reads;
    std::size_t size = 0;
    bool full = false;
    for (Item& item : reading.waiting) {
      size += static_cast<Read&>(item).transfer.size;
      if (reads.empty() || size <= kFullRequest) reads.push_back(&static_cast<Read&>(item));
      full = reads.size() == port_.reads_in_request() || size >= kFullRequest;
      if (full) break;
    }
    if (!full && reading.requests >= kLoneRequests) break;

    const long result = port_.read({reads.data(), reads.size()}, *reading.route);
    if (result == -FI_EAGAIN) return false;
    domain_.check(result, "fi_readmsg");
    reads.front()->followers = reads.size() - 1;
    reads.front()->generation = reading.generation;
    reading.posted.splice(reading.posted.end(), reading.waiting, reading.waiting.begin(),
                          std::next(Items::s_iterator_to(*reads.back())));
    ++reading.requests;
    reading.unreachable_for = {};
  }
  return true;
}

void Exchange::on_read(Read& read, int error) noexcept {
  Conversation& channel = *read.channel;
  Conversation::Reading& reading = channel.reading;
  --reading.requests;
  Items& next_place = error == 0 ? reports_ : reading.waiting;
  const auto first = Items::s_iterator_to(read);
  next_place.splice(next_place.end(), reading.posted, first,
                    std::next(first, static_cast<std::ptrdiff_t>(read.followers + 1)));
  if (error == 0) {
    reading.count -= read.followers + 1;
    channel.vigil.heard = true;
  } else if (read.generation == reading.generation) {
    reading.doubt = error;
  }
  if (!reading.waiting.empty()) flush(channel);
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
    channel.reading.requests = 0;
    if (!channel.live()) continue;
    if (channel.reading.peer_reads) channel.owe(wire::Kind::lane);
    flush(channel);
  }
}

}  // namespace weft::core
