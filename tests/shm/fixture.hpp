#pragma once

#include <gtest/gtest.h>
#include <rdma/fi_errno.h>

#include "station.hpp"

namespace weft::shm::test {

using namespace std::chrono_literals;

inline constexpr std::size_t kSmall = 24;
inline constexpr std::size_t kLargest = kWord + kMaxPoolBody;

/// Two stations in one process, under a control thread that the test drives.
class TwoStations : public testing::Test {
 protected:
  struct Ends {
    Contact& near;
    Contact& far;
  };

  /// Lets set-up messages and their reports pass between the two.
  void settle(Station& one, Station& other) {
    for (int turn = 0; turn < 3; ++turn) {
      control.run();
      one.poll();
      other.poll();
    }
  }

  Ends join(Station& from, Station& to) {
    Contact& near = from.connect(to.address);
    settle(from, to);
    require(near.ready && to.contacts.back().peer == from.address, "two stations connect");
    return {near, to.contacts.back()};
  }

  ManualControl control;
  Station a{control};
  Station b{control};
};

}  // namespace weft::shm::test
