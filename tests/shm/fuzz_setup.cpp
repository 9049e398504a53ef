// Another process of the same user sends any set-up messages, in any order.
#include <sys/socket.h>

#include "fuzz_rig.hpp"

namespace weft::shm::test {

void play(FuzzRig& rig, FuzzedDataProvider& input) {
  Puppet& puppet = rig.puppet;
  Station& station = rig.station;
  const auto up_to = [&](unsigned most) { return input.ConsumeIntegralInRange(0U, most); };
  const Descriptor not_memory = datagram_socket();
  const std::array<const Descriptor*, 3> attachments{nullptr, puppet.segment.file().get(), &not_memory};
  puppet.dial();

  for (int step = 0; step < 32 && input.remaining_bytes() != 0; ++step) {
    Message message = puppet.hello();
    Contact& last = station.contacts.back();
    const bool connected = last.peer == puppet.address && last.channel != nullptr;
    switch (up_to(6)) {
      case 0: {
        const auto bytes = input.ConsumeBytes<char>(up_to(2 * sizeof message));
        send(puppet.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        break;
      }
      case 1:
        reinterpret_cast<std::uint8_t*>(&message)[up_to(sizeof message - 1)] ^= up_to(255);
        if (input.ConsumeBool()) message.address.seal();
        [[fallthrough]];
      case 2:
        message.kind = static_cast<Message::Kind>(up_to(6));
        send_message(puppet.socket, message, attachments[up_to(2)]);
        break;
      case 3:
        if (connected) {
          last.channel->close();
        } else {
          station.connect(puppet.address);
        }
        break;
      case 4:
        station.poll();
        break;
      case 5:
        rig.control.advance(std::chrono::seconds(61 * up_to(1)));
        break;
      default:
        while (puppet.hear()) continue;
    }
  }
}

}  // namespace weft::shm::test
