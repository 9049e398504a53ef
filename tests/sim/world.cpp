#include "world.hpp"

#include <sys/random.h>

#include <ctime>

#include "base/control_thread.hpp"
#include "base/identity.hpp"
#include "fi/provider.hpp"
#include "heap.hpp"
#include "support/node.hpp"

namespace weft::sim {
namespace {

World* current = nullptr;

fi_provider& provider() {
  static fi_provider* const made = make_provider("weft", {});
  return *made;
}

}  // namespace

World::World(std::uint64_t seed) : random(seed) { current = this; }

World::~World() { current = nullptr; }

void World::use(const LinkType& link) {
  provider();
  link_ = &link;
  identity.links = {&link_, 1};
}

void settle(World& world, Network& network, std::chrono::milliseconds time) {
  world.control->advance(time);
  for (int quiet = 0; quiet < 3; ++quiet) {
    test::drive();
    while (network.step()) quiet = 0;
  }
}

}  // namespace weft::sim

// The linker takes these definitions in place of the framework's, libfabric's and the C library's.

using weft::sim::current;

std::shared_ptr<weft::Control> weft::control_thread() { return current->control; }

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
  const int result = weft::sim::provider().getinfo(version, node, service, flags, hints, info);
  if (result == 0) (*info)->fabric_attr->api_version = version;
  return result;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  return weft::sim::provider().fabric(attr, fabric, context);
}

ssize_t getrandom(void* buffer, std::size_t length, unsigned /*flags*/) {
  for (char& byte : std::span(static_cast<char*>(buffer), length))
    byte = static_cast<char>(current->random.word());
  return static_cast<ssize_t>(length);
}

/// Every sleep is long, so that a wait for a deadline takes few turns.
int nanosleep(const timespec* /*time*/, timespec* /*left*/) {
  const weft::sim::Fallible never(false);
  if (current->while_asleep) current->while_asleep();
  current->control->advance(std::chrono::milliseconds(20));
  return 0;
}
