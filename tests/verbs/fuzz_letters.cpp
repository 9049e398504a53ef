// Sends a link any set-up letters at all. Its channel to a sound peer must go on working, it must not misuse
// the device, and all that the letters made it allocate must go again.
#include <fuzzer/FuzzedDataProvider.h>
#include <sys/resource.h>

#include "station.hpp"

namespace weft::verbs::test {
namespace {

/// A letter that gets past the first checks, with any of its bytes then changed.
Letter make_letter(FuzzedDataProvider& input, const Puppets& puppets, const Station& to) {
  const auto small = [&] { return input.ConsumeIntegralInRange<std::uint32_t>(0, 4); };
  const auto kind = static_cast<Letter::Kind>(input.ConsumeIntegralInRange(0, 10));
  Letter letter = puppets.letter(kind, 1 + small() % 2, to);
  letter.my_serial = small();
  letter.your_serial = small();
  letter.round = small();
  const std::span bytes = std::as_writable_bytes(std::span(&letter, 1));
  for (std::uint32_t count = small(); count != 0; --count) {
    bytes[input.ConsumeIntegralInRange<std::size_t>(0, bytes.size() - 1)] =
        std::byte{input.ConsumeIntegral<std::uint8_t>()};
  }
  if (input.ConsumeBool()) letter.from.seal();
  return letter;
}

void act(FuzzedDataProvider& input, ManualControl& control, Puppets& puppets, Station& victim,
         Transfer& flush) {
  const int action = input.ConsumeIntegralInRange(0, 9);
  Contact& latest = victim.latest();
  const bool with_puppet = victim.contacts.size() > 1 && !latest.closed();
  if (action < 5) {
    puppets.send(victim, make_letter(input, puppets, victim));
    control.run();
  } else if (action == 5) {
    control.advance(input.ConsumeIntegralInRange(0, 300) * 1ms);
  } else if (action == 6) {
    victim.poll();
  } else if (action == 7 && with_puppet) {
    static_cast<void>(input.ConsumeBool() ? latest.send() : latest.start(flush));
  } else if (action == 8 && with_puppet) {
    latest.channel->close();
  } else if (std::none_of(victim.contacts.begin() + 1, victim.contacts.end(),
                          [](const Contact& each) { return !each.closed(); })) {
    try {
      victim.connect(puppets.address(1));
    } catch (const Error&) {
      return;  // a letter may have said that the puppet has moved out of reach
    }
  }
}

void run(FuzzedDataProvider input) {
  ManualControl control;
  Transfer flush{.kind = Transfer::Kind::flush, .purpose = Purpose::application};
  Station victim(control, 1s);
  Station sound(control, 0s);
  Puppets puppets(control);
  Contact& to_sound = victim.connect(sound);
  while (input.remaining_bytes() != 0) act(input, control, puppets, victim, flush);

  control.advance(2ms);
  for (int turn = 0; turn < 6 && fake::counters().live_reliable_pairs != 2; ++turn) {
    control.advance(400ms);
    victim.poll();
  }
  require(to_sound.send(), "the sound channel takes a frame");
  sound.poll();
  require(sound.latest().received == 1, "the sound channel delivers");
  require(fake::counters().live_reliable_pairs == 2, "connections to puppets end");
  require(fake::take_violations().empty(), "the device is used properly");
}

}  // namespace
}  // namespace weft::verbs::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const rlimit small_pools{64 << 10, 64 << 10};
  setrlimit(RLIMIT_MEMLOCK, &small_pools);
  weft::fake::reset();
  weft::verbs::test::run({data, size});
  return 0;
}
