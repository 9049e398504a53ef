// A connected peer writes anything into the memory that it shares with us.
#include "fuzz_rig.hpp"

namespace weft::shm::test {

void play(FuzzRig& rig, FuzzedDataProvider& input) {
  Puppet& puppet = rig.puppet;
  const Contact& contact = puppet.connect(rig.control);
  Ring& ours = puppet.station_segment.ring.ring();
  const auto word = [&] { return input.ConsumeIntegral<std::uint64_t>(); };
  const auto up_to = [&](std::size_t most) { return input.ConsumeIntegralInRange<std::uint32_t>(0, most); };

  for (int step = 0; step < 64 && input.remaining_bytes() != 0 && contact.channel != nullptr; ++step) {
    switch (up_to(10)) {
      case 0: {
        const auto label = input.ConsumeIntegral<std::uint32_t>();
        puppet.write(label, word());
        break;
      }
      case 1:
        for (unsigned count = up_to(40), label = up_to(kMaxRingFrame + 1); count != 0; --count)
          puppet.write(label);
        break;
      case 2: {
        const bool in_pool = input.ConsumeBool();
        const std::uint32_t label = (in_pool ? kInPool : kInShuttle) | up_to(kMaxPoolFrame + 1);
        puppet.write(label, up_to((in_pool ? kPoolBytes : 2 * kShuttleSetBytes) / kWord) * kWord);
        break;
      }
      case 3:
        puppet.own_ring.ring().words[up_to(ours.words.size() - 1)] = word();
        break;
      case 4:
        ours.consumed = input.ConsumeBool() ? word() : ours.consumed + up_to(kRingBytes);
        break;
      case 5:
        ours.hot = up_to(1);
        puppet.own_ring.ring().room_wanted = up_to(1);
        break;
      case 6: {
        const Frame frame(kWord + up_to(contact.channel->max_body));
        for (unsigned count = up_to(16); count != 0 && contact.send(frame); --count) continue;
        break;
      }
      case 7:
        static_cast<void>(rig.station.link->arm());
        rig.control.advance(kSettleTime * up_to(1));
        break;
      case 8:
        puppet.lend(&ours, up_to(2 * kLargestLoan), Verdict{up_to(3)});
        ours.loans_wanted = up_to(1);
        break;
      default:
        puppet.ring_bell();
        rig.station.link->poll();
    }
  }
}

}  // namespace weft::shm::test
