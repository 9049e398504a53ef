// Inserts a damaged address, as bytes or as text. It must be refused, or else a send to it must complete.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstring>

#include "support/node.hpp"
#include "world.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

void damage(std::span<std::byte> bytes, FuzzedDataProvider& input) {
  for (auto count = input.ConsumeIntegralInRange(0, 8); count != 0; --count) {
    const auto place = input.ConsumeIntegralInRange<std::size_t>(0, bytes.size() - 1);
    bytes[place] = static_cast<std::byte>(input.ConsumeIntegral<std::uint8_t>());
  }
}

/// Returns FI_ADDR_NOTAVAIL if it is refused.
fi_addr_t insert_damaged(fid_av* av, Address address, FuzzedDataProvider& input) {
  damage(std::as_writable_bytes(std::span(&address, 1)), input);
  // Chance alone would never get past the checksum.
  if (!input.ConsumeBool()) address.seal();
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  if (!input.ConsumeBool()) {
    const bool inserted = fi_av_insert(av, &address, 1, &index, 0, nullptr) == 1;
    if (inserted != address.valid()) test::fail("a valid address was refused, or another taken");
    return index;
  }
  std::string words(256, '\0');
  std::size_t size = words.size();
  fi_av_straddr(av, &address, words.data(), &size);
  damage(std::as_writable_bytes(std::span(words)), input);
  fi_av_insertsvc(av, words.c_str(), input.ConsumeRemainingBytesAsString().c_str(), &index, 0, nullptr);
  return index;
}

void run(FuzzedDataProvider& input) {
  const test::ScopedSetting timeout("PEER_TIMEOUT", "1");
  World world(input.ConsumeIntegral<std::uint8_t>());
  const auto network = make_verbs_network(world);
  world.while_asleep = [&] {
    while (network->step()) continue;
  };
  test::Node sender;
  const test::Node receiver;
  Address address;
  std::memcpy(&address, receiver.name().data(), sizeof address);
  const fi_addr_t index = insert_damaged(sender.av(), address, input);
  if (index == FI_ADDR_NOTAVAIL) return;

  sender.tsend(index, {}, 0, FI_DELIVERY_COMPLETE);
  for (int turns = 0; !sender.poll(); ++turns) {
    if (turns == 30) test::fail("the send hangs");
    settle(world, *network, 100ms);
  }
  if (const std::string complaint = network->complaint(false); !complaint.empty()) test::fail(complaint);
}

}  // namespace
}  // namespace weft::sim

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  weft::sim::run(input);
  return 0;
}
