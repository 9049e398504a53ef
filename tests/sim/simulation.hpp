#pragma once

#include "world.hpp"

namespace weft::sim {

using NetworkMaker = std::function<std::unique_ptr<Network>(World&)>;

struct Outcome {
  /// Empty if the promise held.
  std::string violation;
  std::size_t successes = 0;
  std::size_t failures = 0;
  /// Of every completion, in order.
  std::uint64_t digest = 0;
};

/// Runs the random traffic and the faults that `seed` stands for.
Outcome simulate(std::uint64_t seed, const NetworkMaker& make_network, bool with_faults = true);

}  // namespace weft::sim
