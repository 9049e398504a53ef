// Sends a core link a channel's worth of arbitrary messages, through the provider, from a peer that knows its
// id. The link must deliver no frame twice or out of order, and must still answer afterwards.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "impostor.hpp"
#include "site.hpp"

using weft::core::wire::Kind;
using weft::test::Impostor;
using weft::test::Site;

namespace {

/// Becomes a frame's first word, so that the order of delivery shows.
struct Stamp {
  std::uint32_t sequence;
  /// In its bundle.
  std::uint32_t place;

  bool operator==(const Stamp&) const = default;
};

void say_something(FuzzedDataProvider& input, Impostor& peer, std::uint64_t token) {
  weft::core::wire::Header header{
      .token = token,
      .kind = input.ConsumeIntegralInRange<std::uint32_t>(0, 12),
      .sequence = static_cast<weft::core::Count>(input.ConsumeIntegral<std::int8_t>()),
      .credit = static_cast<weft::core::Count>(input.ConsumeIntegral<std::int8_t>())};
  std::vector<std::byte> payload = input.ConsumeBytes<std::byte>(input.ConsumeIntegralInRange(0, 100));
  header.size = input.ConsumeBool() ? payload.size() : input.ConsumeIntegral<std::uint8_t>();
  Stamp stamp{header.sequence, 0};
  if (header.kind == static_cast<std::uint32_t>(Kind::frame) && payload.size() >= sizeof stamp) {
    std::memcpy(payload.data(), &stamp, sizeof stamp);
  } else if (header.kind == static_cast<std::uint32_t>(Kind::bundle)) {
    weft::Bytes rest = payload;
    for (weft::Bytes frame; !(frame = weft::core::wire::unbundle(rest)).empty(); ++stamp.place) {
      std::memcpy(payload.data() + (frame.data() - payload.data()), &stamp, sizeof stamp);
    }
  }
  peer.say(header, payload);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // Never destroyed, because libfabric may end first. No read is started, so the link connects to no address
  // that the input names.
  static Site& site = *new Site;
  static Impostor& peer = *new Impostor(site.address);
  static std::uint64_t token = 0;

  ++token;
  peer.greeting.oldest_serial = peer.greeting.terms.serial = token;
  peer.greet(Kind::hello, token);
  FuzzedDataProvider input(data, size);
  while (input.remaining_bytes() != 0) say_something(input, peer, token);

  peer.greet(Kind::ping, ++token);
  Site::run_until([] { return peer.has_heard(Kind::reset, token); });
  site.link->poll();
  Stamp last{UINT32_MAX, 0};
  for (const weft::test::Buffer& frame : site.frames) {
    Stamp stamp{};
    std::memcpy(&stamp, frame.data(), sizeof stamp);
    if (stamp != Stamp{last.sequence + 1, 0} && stamp != Stamp{last.sequence, last.place + 1}) std::abort();
    last = stamp;
  }
  site.frames.clear();
  site.accepted.clear();
  site.endings.clear();
  peer.heard.clear();
  return 0;
}
