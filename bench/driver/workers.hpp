#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/options.hpp"
#include "worker/child.hpp"

namespace weft::bench {

/// The first argument of a program that is to be a worker, not the driver.
inline constexpr const char* kWorkerRole = "--worker";

struct Outcome {
  struct Batches {
    std::vector<double> nanoseconds;
    std::vector<double> cache_line;
  };
  std::map<std::string, Batches> by_placement;
  double discarded = 0;
  double operations = 0;
  /// Empty, or starts with "unsupported: ", "failed: " or "cut off: ".
  std::string error;
  bool unsupported = false;
};

/// The pair of worker processes, started on demand and replaced after any error.
class Workers {
 public:
  Workers(Interface interface, std::string launcher)
      : interface_(interface), launcher_(std::move(launcher)) {}

  Outcome run(const Order& order);
  void stop();

 private:
  void start();
  void collect(Outcome& outcome, unsigned limit_seconds);

  Interface interface_;
  std::string launcher_;
  std::optional<Child> child_;
  std::string unread_;
};

}  // namespace weft::bench
