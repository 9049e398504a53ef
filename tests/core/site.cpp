#include "site.hpp"

#include <cstring>
#include <set>
#include <thread>

#include "base/control_thread.hpp"
#include "base/process.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

using Clock = std::chrono::steady_clock;

std::set<Site*> sites;

}  // namespace

Site::Site(std::chrono::milliseconds peer_timeout)
    : control(control_thread()), link(core::kLinkType.open({*this, *control, peer_timeout})) {
  address.id = random_id();
  address.network_code = core::kLinkType.code;
  link->write_address(address.network);
  address.seal();
  link->start(address);
  sites.insert(this);
}

Site::~Site() { sites.erase(this); }

void Site::run_until(const std::function<bool()>& condition) {
  drive_until([&] {
    if (condition()) return true;
    for (Site* site : sites) {
      if (!site->paused && site->link) site->link->poll();
    }
    return false;
  });
}

void Site::run_for(std::chrono::milliseconds time) {
  const Clock::time_point end = Clock::now() + time;
  run_until([end] {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    return Clock::now() >= end;
  });
}

Channel& Site::reach(const Address& peer) {
  const std::size_t before = ready;
  const std::size_t ended = endings.size();
  Channel& channel = link->connect(peer);
  run_until([&] { return ready > before || endings.size() > ended; });
  if (ready == before) fail(endings.back().cause);
  return channel;
}

Buffer Site::numbered_frame(std::uint64_t number, std::size_t body_size) {
  Buffer frame = pattern(sizeof number + body_size, number);
  std::memcpy(frame.data(), &number, sizeof number);
  return frame;
}

bool Site::offer(Channel& channel, std::uint64_t number, std::size_t body_size) {
  const Buffer frame = numbered_frame(number, body_size);
  return channel.send({&number, 1}, std::as_bytes(View(frame)).subspan(sizeof number), Urgency::ordinary);
}

void Site::send(Channel& channel, std::uint64_t number, std::size_t body_size) {
  run_until([&] { return offer(channel, number, body_size); });
}

std::unique_ptr<Registration> Site::enroll(View memory, Access access) const {
  return link->registrar()->enroll({reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()}, access,
                                   Purpose::message);
}

void Site::on_frame(Channel& channel, Bytes frame) noexcept {
  const auto* const start = reinterpret_cast<const std::uint8_t*>(frame.data());
  frames.emplace_back(start, start + frame.size());
  if (frames.size() == close_at_frame) channel.close();
}

void Site::on_closed(Channel&, const Closure& closure) noexcept {
  endings.push_back({closure.error, std::string(closure.cause), closure.can_reconnect, frames.size()});
}

}  // namespace weft::test
