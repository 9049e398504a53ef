// Forges frames from one peer while operations with it and with a healthy peer are in flight. Those with the
// healthy peer must succeed, and the others must end once the forger is dead.
#include <fuzzer/FuzzedDataProvider.h>

#include "proto/wire.hpp"
#include "simulated_network.hpp"
#include "support/node.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;
using test::Buffer;

enum Role { kVictim, kHealthy, kForger };
constexpr std::size_t kSize = 6000;
constexpr std::uint64_t kKey = 1;

/// Most fields matter only when they are small, or name a task, so most are drawn that way.
std::vector<std::byte> some_frame(FuzzedDataProvider& input) {
  const auto task = [&] {
    return std::uint64_t{input.ConsumeIntegralInRange(0U, 3U)} << 24 | input.ConsumeIntegralInRange(0U, 15U);
  };
  const auto kind = static_cast<wire::Kind>(input.ConsumeIntegralInRange(0, 31));
  const auto flags = input.ConsumeIntegralInRange(0U, (1U << 19) - 1);
  std::vector<std::uint64_t> words{wire::words(wire::Lead(kind, flags, task()))[0]};
  for (auto count = input.ConsumeIntegralInRange<std::size_t>(0, kMaxHeadWords - 1); count != 0; --count) {
    const auto form = input.ConsumeIntegralInRange(0, 3);
    words.push_back(form == 3   ? input.ConsumeIntegral<std::uint64_t>()
                    : form == 2 ? task()
                                : input.ConsumeIntegralInRange<std::uint64_t>(0, form == 0 ? 8 : kSize));
  }
  const Bytes head = std::as_bytes(std::span(words));
  std::vector<std::byte> frame(head.begin(), head.end());
  frame.resize(frame.size() - 8 + input.ConsumeIntegralInRange<std::size_t>(0, 255));
  return frame;
}

void require(bool condition, const char* what) {
  if (!condition) test::fail(what);
}

void run(FuzzedDataProvider& input) {
  World world(input.ConsumeIntegral<std::uint8_t>());
  SimulatedNetwork network(world);
  const Buffer sent = test::pattern(kSize, 1);
  std::array<Buffer, 3> regions{Buffer(kSize), sent, sent};
  std::deque<Buffer> rooms;
  std::deque<test::Node> nodes;
  std::vector<test::Region> exposed;
  for (const Role role : {kVictim, kHealthy, kForger}) {
    network.expect(role);
    exposed.push_back(nodes.emplace_back(test::Options{.mr_mode = FI_MR_ALLOCATED})
                          .expose(regions[role], FI_REMOTE_READ | FI_REMOTE_WRITE, kKey));
  }
  test::Node& victim = nodes[kVictim];
  test::Node& healthy = nodes[kHealthy];
  const fi_addr_t forger = victim.peer(nodes[kForger]);
  const test::Op greeting = victim.write(forger, {}, {});
  settle(world, network);
  victim.done(greeting);
  nodes[kForger].paused = true;

  const auto start_operations = [&](fi_addr_t peer) {
    return std::vector{victim.trecv(rooms.emplace_back(kSize), 1, 0, peer),
                       victim.read(peer, rooms.emplace_back(kSize), {0, kKey}),
                       victim.tsend(peer, sent, 1, FI_MATCH_COMPLETE)};
  };
  std::vector<test::Op> sound = start_operations(victim.peer(healthy));
  std::vector<test::Op> doomed = start_operations(forger);
  const test::Op multi = victim.recv(rooms.emplace_back(300), forger, FI_MULTI_RECV);
  doomed.push_back(multi);
  doomed.push_back(victim.write(forger, test::View(sent).first(200), {0, kKey}));
  healthy.trecv(rooms.emplace_back(kSize), 1);
  healthy.tsend(healthy.peer(victim), sent, 1);

  for (int count = 0; count < 32 && input.remaining_bytes() != 0; ++count) {
    network.forge(kForger, kVictim, some_frame(input));
    const auto action = input.ConsumeIntegralInRange(0, 7);
    if (action == 7) doomed.push_back(victim.trecv(rooms.emplace_back(100), 0, ~0ULL, forger));
    if (action == 6)
      fi_cancel(&victim.ep()->fid, doomed[input.ConsumeIntegralInRange<std::size_t>(0, doomed.size() - 1)]);
    for (int steps = 0; steps < 16 && action != 5; ++steps) network.step();
    test::drive();
  }
  settle(world, network);
  network.kill(kForger);
  for (int turn = 0; turn < 3; ++turn) settle(world, network, 300ms);
  // A poll may take a single frame, and settle() does not see those that have arrived and wait.
  for (int turn = 0; turn < 40; ++turn) settle(world, network);
  // A forged goodbye leaves receives posted, as a true one would. No time passes, so this ends nothing else.
  for (test::Op operation : doomed) fi_cancel(&victim.ep()->fid, operation);

  while (const auto completion = victim.poll()) {
    if (std::erase(sound, completion->op_context) != 0) {
      require(completion->err == 0, "an operation with the healthy peer failed");
    } else if ((completion->flags & FI_REMOTE_CQ_DATA) == 0 || completion->op_context != nullptr) {
      const bool is_slice = completion->op_context == multi && (completion->flags & FI_MULTI_RECV) == 0;
      require(is_slice || std::erase(doomed, completion->op_context) == 1, "an operation completed twice");
    }
  }
  require(sound.empty(), "an operation with the healthy peer hangs");
  require(doomed.empty(), "an operation with the forger hangs");
  require(rooms[0] == sent && rooms[1] == sent, "the healthy peer's data is damaged");
  require(network.complaint(false).empty(), "the framework broke the link contract");
}

}  // namespace
}  // namespace weft::sim

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  weft::sim::run(input);
  return 0;
}
