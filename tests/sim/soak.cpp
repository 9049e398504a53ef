// weft-soak --minutes N [--pause MILLISECONDS]: a server under random traffic from clients that are killed
// and replaced. It fails if data is wrong, if an operation hangs, or if the server's resources grow.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <random>
#include <thread>

#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kClients = 4;
constexpr std::size_t kLargest = 512 * KiB;
constexpr std::size_t kSlots = 8;
/// No message has it, so a receive for it ends only when its source dies.
constexpr std::uint64_t kSilentTag = std::uint64_t{1} << 63;
constexpr Options kOptions{.wait = FI_WAIT_UNSPEC};

/// Sleeps until there is a completion.
Completion next_completion(Node& node) {
  Completion completion{};
  fi_cq_err_entry* entry = &completion;
  const auto timeout = static_cast<int>(patience().count());
  const ssize_t result = fi_cq_sreadfrom(node.cq(), entry, 1, &completion.source, nullptr, timeout);
  if (result == -FI_EAVAIL) return node.next();
  if (result != 1) fail("nothing completes");
  return completion;
}

class Client {
 public:
  Client(const Line& line, Remote memory, std::uint64_t seed)
      : server_(line.introduce(node_)), memory_(memory), random_(seed) {
    line.await();  // the server can answer only once it has our address
  }

  [[noreturn]] void run(std::chrono::milliseconds pause) {
    for (steps_left_ = 1 + random_() % 100;;) {
      exchange();
      std::this_thread::sleep_for(pause);
    }
  }

 private:
  void exchange() {
    const std::uint64_t tag = random_() % kSilentTag;
    const Buffer sent = pattern(random_() % (kLargest >> random_() % 18), tag);
    Buffer got(sent.size());
    if (random_() % 3 != 0) {
      node_.trecv(got, tag);
      node_.tsend(server_, sent, tag, random_() % 2 == 0 ? 0 : FI_DELIVERY_COMPLETE);
      await(2);
    } else {
      node_.write(server_, sent, memory_);
      await(1);
      node_.read(server_, got, memory_);
      await(1);
    }
    if (got != sent) fail("the data came back changed");
  }

  /// A client dies here, with operations part way done.
  void await(int completions) {
    if (--steps_left_ == 0) {
      for (std::uint64_t turns = random_() % 4; turns != 0; --turns) {
        drive();
        std::this_thread::sleep_for(std::chrono::microseconds(random_() % 200));
      }
      raise(SIGKILL);
    }
    for (; completions != 0; --completions) {
      const Completion completion = next_completion(node_);
      if (completion.err != 0) fail("an operation failed: " + completion.detail);
    }
  }

  Node node_{kOptions};
  const fi_addr_t server_;
  const Remote memory_;
  std::mt19937_64 random_;
  std::uint64_t steps_left_ = 0;
};

/// Sends each message back, and gives each client a region of its own.
class Server {
 public:
  explicit Server(std::chrono::milliseconds pause) : pause_(pause) {
    for (Slot& slot : slots_) receive(slot);
  }

  /// Replaces clients as they die until `end`, and returns when the last has died.
  void serve_until(Clock::time_point end) {
    for (Seat& seat : seats_) admit(seat);
    for (std::size_t living = kClients; living != 0;) {
      const Completion completion = next_completion(node_);
      const auto seat = std::find_if(seats_.begin(), seats_.end(),
                                     [&](const Seat& other) { return &other == completion.op_context; });
      if (seat == seats_.end()) {
        advance(*static_cast<Slot*>(completion.op_context), completion);
        continue;
      }
      bury(*seat);
      if (Clock::now() < end) {
        admit(*seat);
      } else {
        --living;
      }
    }
  }

  std::uint64_t messages = 0;
  std::uint64_t deaths = 0;

 private:
  // Both buffers are written here, so that they are resident from the start.
  struct Slot {
    Buffer buffer = Buffer(kLargest, 1);
  };
  struct Seat {
    Buffer memory = Buffer(kLargest, 1);
    Region region;
    std::optional<Child> child;
    fi_addr_t address = FI_ADDR_NOTAVAIL;
  };

  void receive(Slot& slot) {
    POST(fi_trecv(node_.ep(), slot.buffer.data(), kLargest, nullptr, FI_ADDR_UNSPEC, 0, ~kSilentTag, &slot));
  }

  void advance(Slot& slot, const Completion& completion) {
    if (completion.err != 0 || (completion.flags & FI_RECV) == 0) return receive(slot);
    if (!holds_pattern({slot.buffer.data(), completion.len}, completion.tag)) fail("a message is damaged");
    ++messages;
    const bool seated = std::any_of(seats_.begin(), seats_.end(), [&](const Seat& seat) {
      return seat.child && seat.address == completion.source;
    });
    if (!seated) return receive(slot);
    POST(fi_tsend(node_.ep(), slot.buffer.data(), completion.len, nullptr, completion.source, completion.tag,
                  &slot));
  }

  void admit(Seat& seat) {
    seat.region = node_.expose(seat.memory);
    const std::uint64_t seed = random_();
    seat.child.emplace([&](const Line& line) { Client(line, seat.region.start, seed).run(pause_); });
    seat.address = seat.child->introduce(node_);
    seat.child->signal();
    POST(fi_trecv(node_.ep(), nullptr, 0, nullptr, seat.address, kSilentTag, 0, &seat));
  }

  void bury(Seat& seat) {
    if (seat.child->join() != 128 + SIGKILL) fail("a client failed");
    seat.child.reset();
    seat.region = {};
    must(fi_av_remove(node_.av(), &seat.address, 1, 0));
    ++deaths;
  }

  const std::chrono::milliseconds pause_;
  std::mt19937_64 random_;
  std::array<Slot, kSlots> slots_;
  Node node_{kOptions};
  std::array<Seat, kClients> seats_;
};

std::size_t mappings() {
  std::ifstream maps("/proc/self/maps");
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
}

/// One resource, which after the warm-up may exceed its highest reading so far by `slack` at most.
struct Gauge {
  const char* name;
  std::size_t (*read)();
  std::size_t slack;
  std::size_t warm = 0;
};

void soak(std::chrono::duration<double> length, std::chrono::milliseconds pause) {
  constexpr int kRounds = 30;
  constexpr int kWarmUpRounds = 5;
  std::vector<Gauge> gauges{{"descriptors", open_descriptors, 2}};
#ifndef WEFT_SANITIZED  // its allocator holds freed memory back
  gauges.insert(
      gauges.end(),
      {{"mappings", mappings, 4}, {"heap", heap_bytes, 64 * KiB}, {"resident", resident_bytes, 4 * MiB}});
#else
  static_cast<void>(mappings);
#endif
  Server server(pause);
  const Clock::time_point start = Clock::now();
  for (int round = 1; round <= kRounds; ++round) {
    server.serve_until(start + std::chrono::duration_cast<Clock::duration>(length * round / kRounds));
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    std::printf("%6.0f s  messages %lu  deaths %lu  server CPU %.1f%%", elapsed.count(), server.messages,
                server.deaths, 100 * (cpu_time() / elapsed));
    const Gauge* grown = nullptr;
    for (Gauge& gauge : gauges) {
      const std::size_t value = gauge.read();
      std::printf("  %s %zu", gauge.name, value);
      if (round <= kWarmUpRounds) gauge.warm = std::max(gauge.warm, value);
      if (value > gauge.warm + gauge.slack) grown = &gauge;
    }
    std::printf("\n");
    std::fflush(stdout);
    if (grown != nullptr) fail(std::string(grown->name) + " has grown");
  }
  if (server.messages == 0) fail("no message arrived");
  std::printf("flat\n");
}

}  // namespace
}  // namespace weft::test

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  const bool paced = count == 5 && arguments[2] == "--pause";
  if ((count != 3 && !paced) || arguments[0] != "--minutes") {
    std::fprintf(stderr, "usage: weft-soak --minutes N [--pause MILLISECONDS]\n");
    return 2;
  }
  return weft::test::status_of([&] {
    weft::test::soak(std::chrono::minutes(1) * std::stod(arguments[1]),
                     std::chrono::milliseconds(paced ? std::stoi(arguments[3]) : 40));
  });
}
