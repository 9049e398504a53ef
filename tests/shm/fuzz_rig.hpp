// What both fuzz targets use: a station under a puppet's input, and a bystander that must not notice.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include "station.hpp"

namespace weft::shm::test {

struct FuzzRig {
  FuzzRig() {
    control.run();
    station.poll();
  }

  ~FuzzRig() {
    puppet.die();
    control.advance(2 * kLongestRetry);
    require(from_bystander.send(make_frame(2000, 0)), "the bystander can still send");
    // Polling stops early after news that the host does not hear of.
    do station.poll();
    while (!station.link->arm());
    require(station.contacts[0].got(1, 2000) && station.contacts[0].error == 0, "the bystander is unharmed");
    for (const Contact& contact : station.contacts) {
      require(contact.channel == nullptr || &contact == &station.contacts[0], "a dead peer's channels close");
    }
  }

  ManualControl control;
  Station station{control};
  Station bystander{control};
  Contact& from_bystander = bystander.connect(station.address);
  Puppet puppet{station};
};

/// Each target defines this.
void play(FuzzRig& rig, FuzzedDataProvider& input);

}  // namespace weft::shm::test
