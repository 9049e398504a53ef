#include <hwloc.h>
#include <hwloc/linux.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <vector>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "verbs/handles.hpp"
#include "verbs/path.hpp"
#include "verbs/port.hpp"

namespace weft::verbs {
namespace {

struct Candidate {
  Port port;
  int nearness = 0;
};

struct Search {
  std::vector<Candidate> candidates;
  /// Why each other port is not one.
  std::string causes;

  void note(std::string_view cause) { causes.append(causes.empty() ? "" : "; ").append(cause); }
};

/// Returns false for a kind of adapter that the link cannot drive, such as iWARP or EFA.
bool examine(ibv_device* device, const PortSettings& settings, Search& search) {
  if (device->transport_type != IBV_TRANSPORT_IB) return false;
  if (settings.device && *settings.device != device->name) return true;
  try {
    const ContextHandle context(created(ibv_open_device(device), text("opening {}", device->name)));
    ibv_device_attr attributes{};
    check(ibv_query_device(context.get(), &attributes), text("ibv_query_device on {}", device->name));
    if (attributes.max_srq == 0) return false;
    if (settings.port > attributes.phys_port_cnt) {
      search.note(text("{} has no port {} ({})", device->name, *settings.port, settings::kPort.variable()));
    }
    for (unsigned number = 1; number <= attributes.phys_port_cnt; ++number) {
      if (settings.port && *settings.port != number) continue;
      try {
        search.candidates.push_back({Port::read(context.get(), static_cast<std::uint8_t>(number), settings)});
      } catch (const Error& error) {
        search.note(error.what());
      }
    }
  } catch (const Error& error) {
    search.note(error.what());
  }
  return true;
}

/// Ranks that chose ports on different networks could not talk, so all keep to the best port's network.
void keep_best_network(std::vector<Candidate>& candidates) {
  const auto merit = [](const Port& port) {
    const bool infiniband = port.route.network == Network::infiniband;
    return std::tuple(infiniband, infiniband || !is_link_local(port.route), port.bits_per_second);
  };
  std::sort(candidates.begin(), candidates.end(), [&](const Candidate& left, const Candidate& right) {
    if (merit(left.port) != merit(right.port)) return merit(left.port) > merit(right.port);
    return std::tie(left.port.device, left.port.number) < std::tie(right.port.device, right.port.number);
  });
  const Port best = candidates.front().port;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return merit(candidate.port) != merit(best) || !same_subnet(candidate.port, best);
  });
}

/// Keeps them all if hwloc cannot tell.
void keep_nearest(std::vector<Candidate>& candidates) {
  using Bitmap = std::unique_ptr<hwloc_bitmap_s, Deleter<hwloc_bitmap_free>>;
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return;
  const std::unique_ptr<hwloc_topology, Deleter<hwloc_topology_destroy>> owner(topology);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  const Bitmap bound(hwloc_bitmap_alloc());
  const Bitmap local(hwloc_bitmap_alloc());
  if (!bound || !local || hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, bound.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return;
  }

  int nearest = 0;
  for (Candidate& candidate : candidates) {
    const std::string cpus = candidate.port.sysfs_path + "/device/local_cpus";
    if (hwloc_linux_read_path_as_cpumask(cpus.c_str(), local.get()) != 0) continue;
    candidate.nearness =
        hwloc_bitmap_intersects(bound.get(), local.get()) + hwloc_bitmap_isincluded(bound.get(), local.get());
    nearest = std::max(nearest, candidate.nearness);
  }
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.nearness < nearest; });
}

std::optional<LinkSurvey::PciAddress> pci_address(const Port& port) {
  std::array<char, PATH_MAX> path{};
  if (realpath((port.sysfs_path + "/device").c_str(), path.data()) == nullptr) return std::nullopt;
  LinkSurvey::PciAddress address;
  const int fields = std::sscanf(std::strrchr(path.data(), '/'), "/%4hx:%2hhx:%2hhx.%1hhx", &address.domain,
                                 &address.bus, &address.device, &address.function);
  return fields == 4 ? std::optional(address) : std::nullopt;
}

}  // namespace

PortChoice choose_port(const PortSettings& settings) {
  const DeviceList list;
  Search search;
  std::string names;
  for (ibv_device* const device : list.devices()) {
    if (examine(device, settings, search)) names.append(names.empty() ? "" : ", ").append(device->name);
  }
  if (names.empty()) return {LinkSurvey::State::absent, "this host has no InfiniBand or RoCE device"};

  std::vector<Candidate>& candidates = search.candidates;
  if (candidates.empty()) {
    if (search.causes.empty()) {
      search.note(text("{} is '{}', but the devices are {}", settings::kDevice.variable(),
                       settings.device.value_or(""), names));
    }
    return {LinkSurvey::State::down, search.causes};
  }
  keep_best_network(candidates);
  if (candidates.size() > 1) keep_nearest(candidates);
  // Hashed, because launchers often hand out process ids in even steps.
  const std::size_t chosen = mix(static_cast<std::uint64_t>(getpid()), 0) % candidates.size();
  return {LinkSurvey::State::usable, "", candidates[chosen].port};
}

LinkSurvey survey() {
  const PortChoice choice = choose_port(PortSettings::read());
  LinkSurvey result{.state = choice.state, .cause = choice.cause, .level = Level::one_sided};
  if (const std::optional<Port>& port = choice.port) {
    result.device = port->device;
    result.network_type = port->route.network == Network::infiniband ? "InfiniBand" : "Ethernet";
    result.pci = pci_address(*port);
    result.mtu = std::size_t{128} << port->route.mtu;
    result.bits_per_second = port->bits_per_second;
  }
  return result;
}

}  // namespace weft::verbs
