// All that the provider takes from outside, under the control of a seed. A program that links this holds the
// provider itself, and gets its time, its random ids and its sleeps from the World that exists.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <random>

#include "fi/link.hpp"
#include "shm/manual_control.hpp"
#include "support/surroundings.hpp"

namespace weft::sim {

/// The standard distributions differ between libraries, so they would not replay a seed.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t word() { return engine_(); }
  std::size_t below(std::size_t limit) { return word() % limit; }
  bool one_in(std::size_t chances) { return below(chances) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

/// One at a time.
class World {
 public:
  explicit World(std::uint64_t seed);
  World(const World&) = delete;
  ~World();

  /// Makes this the provider's only link.
  void use(const LinkType& link);

  Random random;
  const std::shared_ptr<shm::test::ManualControl> control = std::make_shared<shm::test::ManualControl>();
  /// Runs when the provider sleeps, before time passes. May be empty.
  std::function<void()> while_asleep;

 private:
  const LinkType* link_ = nullptr;
  /// A monitor has a thread.
  const test::ScopedSetting no_monitor_{"MR_MONITOR", "none"};
};

/// What carries a simulation's traffic. Nodes count from 0.
class Network {
 public:
  virtual ~Network() = default;

  /// The endpoint that opens next belongs to `node`.
  virtual void expect(int node) = 0;
  /// Moves one thing. Returns false if nothing is on its way.
  virtual bool step() = 0;
  /// Nothing more leaves or reaches the node, and some of what it has sent may be lost.
  virtual void kill(int node) = 0;
  /// Makes something go wrong between two nodes. Returns false if other pairs may suffer too.
  virtual bool disturb(int node, int other) = 0;
  /// Makes something go wrong that must fail no operation.
  virtual void hinder() = 0;
  /// Ends the shortages and outages that the calls above began.
  virtual void heal() = 0;
  /// How the provider has misused the network, or what it has left there once `closed`. Empty if nothing.
  [[nodiscard]] virtual std::string complaint(bool closed) = 0;
  /// A message size that takes every protocol to several steps.
  [[nodiscard]] virtual std::size_t large_size() const = 0;
};

/// Lets `time` pass, and then the network and this thread's Nodes run.
void settle(World& world, Network& network, std::chrono::milliseconds time = {});

/// The verbs link on the test double of libibverbs.
std::unique_ptr<Network> make_verbs_network(World& world);

}  // namespace weft::sim
