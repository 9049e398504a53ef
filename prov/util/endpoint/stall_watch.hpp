#pragma once

#include <chrono>

#include "proto/engine.hpp"

namespace weft {

/// Logs what an endpoint waits for, once each time that it has work and nothing has moved for `patience`.
/// The engine must outlive it, and make no progress after it has gone.
class StallWatch {
 public:
  StallWatch(Engine& engine, const Control& control, std::chrono::seconds patience);

 private:
  void look() noexcept;

  Engine& engine_;
  const Control& control_;
  const std::chrono::seconds patience_;
  std::uint64_t activity_ = 0;
  Control::Clock::time_point quiet_since_;
  bool reported_ = false;
};

}  // namespace weft
