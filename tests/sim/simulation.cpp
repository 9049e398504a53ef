#include "simulation.hpp"

#include "heap.hpp"
#include "traffic.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

/// In virtual time: the default peer timeout twice over, and a margin.
constexpr auto kLongestWait = 150s;

enum class Fault { disturb, hinder, starve, cancel, close_region, insert_again, kill, close };

struct Station {
  std::optional<test::Node> node;
  test::Region region;
  /// The region's memory when it was closed.
  Buffer when_closed;
  std::size_t calls_when_closed = 0;
  /// Set if it drives progress only when this descriptor says so, once fi_trywait has allowed that.
  int wait_descriptor = -1;
  bool asleep = false;
  /// Receives for any untagged and any tagged message, at the end.
  std::array<const Call*, 2> sweepers{};
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, const NetworkMaker& make_network, Outcome& outcome)
      : outcome_(outcome), world_(seed), network_(make_network(world_)) {
    world_.while_asleep = [this] { run_until_quiet(); };
  }

  /// After a violation, nothing more is judged or waited for.
  ~Simulation() {
    world_.while_asleep = nullptr;
    for (Station& station : stations_) station.region = {};
  }

  void run(bool with_faults) {
    open_nodes();
    network_->heal();
    // Each seed has few kinds of fault, so that one does not hide the effects of another.
    for (int fault = 0; with_faults && fault <= static_cast<int>(Fault::close); ++fault) {
      if (random_.one_in(4)) faults_.push_back(static_cast<Fault>(fault));
    }
    const auto pace = random_.pick<std::size_t>({2, 6, 24});
    const auto calm = random_.pick<std::size_t>({6, 20, 50});
    for (std::size_t actions = 20 + random_.below(120); actions != 0; --actions) {
      if (!faults_.empty() && random_.one_in(calm)) inflict(faults_[random_.below(faults_.size())]);
      act();
      for (std::size_t moves = random_.below(pace); moves != 0; --moves) {
        network_->step();
        if (random_.one_in(2)) progress(some_node());
      }
      if (random_.one_in(12)) world_.control->advance(random_.pick({1ms, 30ms, 300ms}));
      if (random_.one_in(12)) network_->heal();
    }
    finish();
  }

 private:
  void open_nodes() {
    const test::ScopedSetting budget("UNEXPECTED_BUDGET", random_.pick({"0", "16M"}));
    const test::ScopedSetting transfer("MAX_TRANSFER", random_.pick({"4K", "1M"}));
    for (int node = 0; node < count_; ++node) {
      Station& station = stations_[node];
      const bool sleeps = random_.one_in(4);
      network_->expect(node);
      station.node.emplace(test::Options{.mr_mode = random_.one_in(4) ? 0 : FI_MR_ALLOCATED,
                                         .wait = sleeps ? FI_WAIT_FD : FI_WAIT_NONE});
      if (sleeps) test::must(fi_control(&station.node->cq()->fid, FI_GETWAIT, &station.wait_descriptor));
      checker_.fates[node].memory.resize(4 * largest_);
      station.region =
          station.node->expose(checker_.fates[node].memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kKey);
      names_.push_back(station.node->name());
    }
    for (int node = 0; node < count_; ++node) {
      for (const Buffer& name : names_) stations_[node].node->insert(name);
    }
  }

  int some_node() { return static_cast<int>(random_.below(static_cast<std::size_t>(count_))); }
  [[nodiscard]] bool is_open(int node) const { return !checker_.fates[node].closed; }

  /// Allocations fail only in here.
  ssize_t enter(int node, const std::function<ssize_t(fid_ep*)>& call) {
    stations_[node].asleep = false;
    const std::size_t failures = heap.failures;
    const Fallible fallible(true);
    const ssize_t result = call(stations_[node].node->ep());
    if (heap.failures != failures) checker_.trouble_all(node);
    return result;
  }

  /// Returns whether anything completed.
  bool progress(int node) {
    Station& station = stations_[node];
    if (!is_open(node) || (station.asleep && !shm::test::readable(station.wait_descriptor))) return false;
    fid* queue = &station.node->cq()->fid;
    if (enter(node, [&](fid_ep*) { return fi_cq_read(station.node->cq(), nullptr, 0); }) == -FI_EAGAIN) {
      station.asleep =
          station.wait_descriptor >= 0 && fi_trywait(station.node->domain()->fabric.get(), &queue, 1) == 0;
      return false;
    }
    collect(node);
    return true;
  }

  void collect(int node) {
    while (const std::optional<test::Completion> completion = stations_[node].node->poll()) {
      ++(completion->err == 0 ? outcome_.successes : outcome_.failures);
      outcome_.digest =
          outcome_.digest * 31 + reinterpret_cast<std::uintptr_t>(completion->op_context) + completion->data;
      judge([&] { checker_.completed(node, *completion); });
    }
  }

  /// Keeps the violation for later, because this may run inside fi_close.
  template <typename Check>
  void judge(Check check) {
    try {
      if (outcome_.violation.empty()) check();
    } catch (const std::runtime_error& error) {
      outcome_.violation = error.what();
    }
  }

  void act() {
    const int node = some_node();
    const int peer = random_.one_in(8) ? node : (node + 1 + some_node() % (count_ - 1)) % count_;
    if (!is_open(node)) return;
    const std::size_t choice = random_.below(16);
    if (choice < 4) return traffic_.send(node, peer);
    if (choice < 6) return traffic_.inject(node, peer);
    if (choice < 10) return traffic_.receive(node, peer);
    if (choice < 12) return traffic_.peek(node, peer);
    if (choice < 15) return traffic_.access(node, peer);
    for (Call& call : checker_.calls) traffic_.redeem(call);
    if (random_.one_in(500)) flood(node, peer);
  }

  /// Uses up the sender's first credit.
  void flood(int node, int peer) {
    for (int i = 0; i < 1200; ++i) {
      i % 8 == 0 ? traffic_.send(node, peer) : traffic_.inject(node, peer);
      network_->step();
      progress(peer);
    }
  }

  void inflict(Fault fault) {
    const int node = some_node();
    const int other = some_node();
    if (!is_open(node)) return;
    switch (fault) {
      case Fault::disturb:
        checker_.trouble(node, other);
        if (network_->disturb(node, other)) return;
        for (int any = 0; any < count_; ++any) checker_.trouble_all(any);
        return;
      case Fault::hinder:
        return network_->hinder();
      case Fault::starve:
        heap.successes = random_.below(8);
        heap.failures = random_.pick<std::size_t>({1, 1, 3, 50});
        return;
      case Fault::cancel:
        return cancel_some();
      case Fault::close_region:
        toggle_region(node);
        if (random_.one_in(2)) toggle_region(node);
        return;
      case Fault::insert_again:
        return insert_again(node, other);
      case Fault::kill:
        checker_.fates[node].killed = true;
        checker_.trouble_all(node);
        network_->kill(node);
        return close(node);
      case Fault::close:
        return close(node);
    }
  }

  void cancel(Call& call) {
    if (call.done || !is_open(call.node)) return;
    call.cancelled = true;
    if (!call.receives()) checker_.trouble(call.node, call.peer);
    enter(call.node, [&](fid_ep* ep) { return fi_cancel(&ep->fid, call.context()); });
  }

  void cancel_some() {
    for (Call& call : checker_.calls) {
      if (!call.done && random_.one_in(6)) cancel(call);
    }
  }

  void toggle_region(int node) {
    Station& station = stations_[node];
    Fate& fate = checker_.fates[node];
    station.asleep = false;
    if (++fate.region_changes % 2 != 0) {
      station.region = {};
      station.when_closed = fate.memory;
      station.calls_when_closed = checker_.calls.size();
      return;
    }
    // The checker itself fills the places that it has handed out since.
    for (std::size_t i = 0; i < station.calls_when_closed; ++i) {
      const Call& call = checker_.calls[i];
      if (call.kind < Call::Kind::write || call.peer != node) continue;
      const std::uint8_t* const place = fate.memory.data() + call.place;
      if (!std::equal(place, place + call.size, station.when_closed.data() + call.place)) {
        Checker::violation(call, "reached a closed region");
      }
    }
    station.region = station.node->expose(fate.memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kKey);
  }

  void insert_again(int node, int other) {
    auto address = static_cast<fi_addr_t>(other);
    test::must(fi_av_remove(stations_[node].node->av(), &address, 1, 0));
    stations_[node].node->insert(names_[address]);
    stations_[node].asleep = false;
    ++checker_.fates[node].insertions[other];
  }

  void close(int node) {
    test::Node& closing = *stations_[node].node;
    collect(node);
    checker_.fates[node].closed = true;
    enter(node, [&](fid_ep*) {
      closing.close();
      return 0;
    });
    if (closing.poll()) throw std::runtime_error("closing an endpoint gave a completion");
  }

  /// Lets no time pass.
  void run_until_quiet() {
    constexpr int kQuietRounds = 3;
    constexpr int kMostRounds = 200'000;
    for (int round = 0, quiet = 0; quiet < kQuietRounds && outcome_.violation.empty(); ++round) {
      bool moved = false;
      for (int node = 0; node < count_; ++node) {
        for (int steps = 0; steps < 4 && network_->step(); ++steps) moved = true;
        moved = progress(node) || moved;
        moved = (sweeping_ && sweep(node)) || moved;
      }
      quiet = moved ? 0 : quiet + 1;
      if (round == kMostRounds) outcome_.violation = "the traffic never ends";
    }
  }

  bool sweep(int node) {
    bool posted = false;
    for (const bool tagged : {false, true}) {
      const Call*& sweeper = stations_[node].sweepers[tagged ? 1 : 0];
      if (!is_open(node) || (sweeper != nullptr && !sweeper->done)) continue;
      sweeper = &traffic_.receive_any(node, tagged);
      posted = true;
    }
    return posted;
  }

  void wait_for_outstanding() {
    const auto deadline = world_.control->now() + kLongestWait;
    for (auto pause = 10ms; outcome_.violation.empty();
         pause = std::min<std::chrono::milliseconds>(2 * pause, 2s)) {
      run_until_quiet();
      for (Call& call : checker_.calls) traffic_.redeem(call);
      const Call* const call = checker_.outstanding();
      if (call == nullptr) return;
      if (world_.control->now() > deadline) Checker::violation(*call, call->done ? "is lost" : "hangs");
      world_.control->advance(pause);
    }
  }

  void finish() {
    heap.failures = 0;
    network_->heal();
    sweeping_ = true;
    wait_for_outstanding();
    sweeping_ = false;
    for (Call& call : checker_.calls) cancel(call);
    wait_for_outstanding();
    for (int node = 0; node < count_; ++node) {
      if (is_open(node) && checker_.fates[node].region_changes % 2 != 0) toggle_region(node);
    }
    judge([&] { checker_.conclude(); });
    if (!outcome_.violation.empty()) return;
    for (int node = 0; node < count_; ++node) {
      if (is_open(node)) close(node);
      stations_[node].region = {};
      stations_[node].node.reset();
    }
    if (outcome_.violation.empty()) outcome_.violation = network_->complaint(true);
  }

  Outcome& outcome_;
  World world_;
  Random& random_ = world_.random;
  const std::unique_ptr<Network> network_;
  const int count_ = random_.pick({2, 2, 3, 4, kMostNodes});
  /// A few seeds have messages large enough to use up the credit for bytes.
  const std::size_t largest_ = random_.one_in(32) ? 40000 : network_->large_size();
  Checker checker_;
  Traffic traffic_{random_, checker_, [this](int node, const auto& call) { return enter(node, call); },
                   largest_};
  std::vector<Fault> faults_;
  std::vector<Buffer> names_;
  bool sweeping_ = false;
  std::array<Station, kMostNodes> stations_;
};

Outcome run_once(std::uint64_t seed, const NetworkMaker& make_network, bool with_faults) {
  Outcome outcome;
  heap.failures = 0;
  try {
    Simulation(seed, make_network, outcome).run(with_faults);
  } catch (const std::runtime_error& error) {
    if (outcome.violation.empty()) outcome.violation = error.what();
  }
  return outcome;
}

}  // namespace

Outcome simulate(std::uint64_t seed, const NetworkMaker& make_network, bool with_faults) {
  // What the process sets up only once is no leak, so a leak must show twice.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const std::size_t blocks = heap.blocks;
    Outcome outcome = run_once(seed, make_network, with_faults);
    if (!outcome.violation.empty() || heap.blocks == blocks) return outcome;
  }
  return {.violation = "memory has leaked"};
}

}  // namespace weft::sim
