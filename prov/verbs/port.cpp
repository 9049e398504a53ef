#include "verbs/port.hpp"

#include <endian.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "verbs/handles.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

constexpr int kMostReads = 16;
/// Soft-RoCE's. Its responder copies each packet with the CPU before it acknowledges. An adapter may
/// acknowledge while the bytes are still on their way over PCI, and no verb tells whether it does.
constexpr std::uint32_t kSoftRoceVendor = 0xffffff;
/// An address handle has 8 bits for the index.
constexpr std::uint32_t kLastGidIndex = 255;

std::size_t bits_per_second(const ibv_port_attr& attributes) {
  // Each field has one bit set. These tables go by its position.
  constexpr std::array<std::size_t, 8> kLanes{1, 4, 8, 12, 2};
  constexpr std::array<std::size_t, 8> kGigabits{2, 4, 8, 10, 14, 25, 50, 100};
  if (attributes.active_width == 0 || attributes.active_speed == 0) return 0;
  return kLanes[std::countr_zero(attributes.active_width)] *
         kGigabits[std::countr_zero(attributes.active_speed)] * 1'000'000'000;
}

/// Of every port of the device.
std::vector<ibv_gid_entry> gid_entries(ibv_context* context, const ibv_device_attr& device) {
  std::size_t slots = 0;
  for (unsigned number = 1; number <= device.phys_port_cnt; ++number) {
    ibv_port_attr attributes{};
    check(ibv_query_port(context, static_cast<std::uint8_t>(number), &attributes), "ibv_query_port");
    slots += static_cast<std::size_t>(attributes.gid_tbl_len);
  }
  std::vector<ibv_gid_entry> entries(slots);
  const ssize_t count = ibv_query_gid_table(context, entries.data(), entries.size(), 0);
  if (count < 0) check(static_cast<int>(-count), "ibv_query_gid_table");
  entries.resize(static_cast<std::size_t>(count));
  return entries;
}

Route with_gid(Route route, const ibv_gid_entry& entry, bool ethernet) {
  std::copy_n(entry.gid.raw, route.gid.size(), route.gid.begin());
  route.network = !ethernet                                ? Network::infiniband
                  : entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Network::roce_v2
                                                           : Network::roce_v1;
  return route;
}

/// Higher reaches further. Tables differ from host to host, so all must rank by content and not by index.
int reach_of(const Route& route) {
  if (route.network == Network::infiniband) return 0;
  const int scope = is_link_local(route) ? 0 : is_ipv4(route) ? 2 : 1;
  return 2 * scope + (route.network == Network::roce_v2 ? 1 : 0);
}

void choose_gid(Port& port, const std::vector<ibv_gid_entry>& entries, bool ethernet, const Route* earlier) {
  constexpr int kKept = 100;
  const std::optional<std::uint64_t> wanted = port.settings.gid_index;
  int best = -1;
  for (const ibv_gid_entry& entry : entries) {
    if (entry.port_num != port.number || entry.gid_index > kLastGidIndex) continue;
    if (wanted && entry.gid_index != *wanted) continue;
    const Route route = with_gid(port.route, entry, ethernet);
    const bool kept = earlier != nullptr && earlier->gid == route.gid && earlier->network == route.network;
    const int rank = kept ? kKept : reach_of(route);
    if (rank <= best) continue;
    best = rank;
    port.route = route;
    port.gid_index = static_cast<std::uint8_t>(entry.gid_index);
  }
  if (best >= 0) return;
  if (!wanted) refuse(FI_EADDRNOTAVAIL, "{} has no GID", port.name());
  refuse(FI_EADDRNOTAVAIL, "{} has no GID at index {} ({})", port.name(), *wanted,
         settings::kGidIndex.variable());
}

void choose_partition(Port& port, ibv_context* context, unsigned table_size, const Route* earlier) {
  const std::optional<std::uint64_t> wanted = port.settings.pkey;
  constexpr int kBest = 3;
  int best = -1;
  for (unsigned index = 0; index < table_size && best < kBest; ++index) {
    __be16 raw = 0;
    if (ibv_query_pkey(context, port.number, static_cast<int>(index), &raw) != 0) continue;
    const std::uint16_t key = be16toh(raw);
    const unsigned partition = key & kPartitionMask;
    if (partition == 0 || (wanted && partition != (*wanted & kPartitionMask))) continue;
    const bool kept = earlier == nullptr || partition == (earlier->pkey & kPartitionMask);
    const int rank = (kept ? 2 : 0) + ((key & kFullMember) != 0 ? 1 : 0);
    if (rank <= best) continue;
    best = rank;
    port.route.pkey = key;
    port.pkey_index = static_cast<std::uint16_t>(index);
  }
  if (best >= 0) return;
  if (!wanted) refuse(FI_EADDRNOTAVAIL, "{} is in no partition", port.name());
  refuse(FI_EADDRNOTAVAIL, "{} is not in partition {:#06x} ({})", port.name(), *wanted,
         settings::kPkey.variable());
}

}  // namespace

PortSettings PortSettings::read() {
  PortSettings result{
      .device = settings::kDevice.text(),
      .port = settings::kPort.number(1, 255),
      .gid_index = settings::kGidIndex.number(0, kLastGidIndex),
      .pkey = settings::kPkey.number(1, 0xffff),
      .service_level = static_cast<std::uint8_t>(settings::kServiceLevel.number(0, 15).value_or(0)),
      .traffic_class = static_cast<std::uint8_t>(settings::kTrafficClass.number(0, 255).value_or(0))};
  if (result.pkey == kFullMember) settings::kPkey.reject("a key whose low 15 bits are not all zero");
  return result;
}

Port Port::read(ibv_context* context, std::uint8_t number, const PortSettings& settings,
                const Route* earlier) {
  Port port{.device = context->device->name,
            .sysfs_path = context->device->ibdev_path,
            .number = number,
            .settings = settings};
  ibv_device_attr device{};
  check(ibv_query_device(context, &device), "ibv_query_device on " + port.device);
  ibv_port_attr attributes{};
  check(ibv_query_port(context, number, &attributes), "ibv_query_port on " + port.name());

  const bool ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  if (attributes.state != IBV_PORT_ACTIVE) {
    const bool cabled = attributes.state == IBV_PORT_INIT || attributes.state == IBV_PORT_ARMED;
    refuse(FI_ENETDOWN, "{} {}", port.name(), cabled && !ethernet ? "waits for a subnet manager" : "is down");
  }
  if (!ethernet) {
    port.route.lid = attributes.lid;
    port.route.lmc = attributes.lmc;
    port.manager_lid = attributes.sm_lid;
  }
  port.route.mtu = static_cast<std::uint8_t>(attributes.active_mtu);
  port.route.needs_grh = ethernet || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0 ? 1 : 0;
  port.route.reads =
      static_cast<std::uint8_t>(std::min({device.max_qp_rd_atom, device.max_qp_init_rd_atom, kMostReads}));
  if (port.route.reads == 0) refuse(FI_EOPNOTSUPP, "{} has no RDMA read", port.device);
  port.route.acknowledges_placement = device.vendor_id == kSoftRoceVendor ? 1 : 0;
  port.max_message = attributes.max_msg_sz;
  port.bits_per_second = verbs::bits_per_second(attributes);
  choose_gid(port, gid_entries(context, device), ethernet, earlier);
  choose_partition(port, context, attributes.pkey_tbl_len, earlier);
  return port;
}

std::string Port::name() const { return text("{} port {}", device, number); }

}  // namespace weft::verbs
