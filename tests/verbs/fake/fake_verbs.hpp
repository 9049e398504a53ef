// Controls the test double of libibverbs: adapters and a fabric inside one process.
//
// Preload libweft_fake_verbs.so, or link it ahead of libibverbs. It is as strict as an mlx5 adapter where
// Soft-RoCE is lax. Misuse is a violation; one that nobody takes makes the process exit with status 1.
// Registrations follow addresses and not pages, so it cannot show a stale one. All calls are thread-safe.
#pragma once

#include <infiniband/verbs.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::fake {

struct Gid {
  /// An IPv4 or IPv6 address as text, or empty for a hole in the table.
  std::string address;
  ibv_gid_type type = IBV_GID_TYPE_IB;
};

struct PortSpec {
  ibv_port_state state = IBV_PORT_ACTIVE;
  bool ethernet = false;
  bool grh_required = false;
  std::uint16_t lid = 0;
  std::uint8_t lmc = 0;
  std::uint16_t sm_lid = 1;
  ibv_mtu mtu = IBV_MTU_4096;
  /// As in ibv_port_attr; the width is always 4X.
  std::uint8_t speed = 32;
  std::vector<Gid> gids;
  std::vector<std::uint16_t> pkeys{0xffff};
};

struct DeviceSpec {
  std::string name;
  std::vector<PortSpec> ports;
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::string sysfs_path;
  std::uint32_t vendor_id = 0x02c9;
  int max_cqe = (1 << 22) - 1;
  int max_qp_wr = 32768;
  int max_reads = 16;
  std::uint32_t max_inline = 828;
  /// Refuses registrations without IBV_ACCESS_RELAXED_ORDERING.
  bool relaxed_only = false;
  /// As Soft-RoCE before Linux 6.5: no LAST_WQE_REACHED event, and completions outlive their queue pair.
  bool old_rxe = false;
  /// As on a kernel before 5.12. One such device makes it so for all.
  bool needs_fork_init = false;
};

/// A device with one active port.
DeviceSpec infiniband_device(const std::string& name, std::uint16_t lid);
DeviceSpec roce_device(const std::string& name, std::vector<Gid> gids);

/// Starts afresh, with no faults, counts or delay. Nothing may be open. A process starts with these devices.
void reset(std::vector<DeviceSpec> devices = {infiniband_device("fake0", 4)});
/// Does what a subnet manager or a cable would, and raises `event`. Ports count from 1.
void change_port(const std::string& device, int port, PortSpec spec, ibv_event_type event);
void fail_device(const std::string& device);

std::vector<std::string> take_violations();

// Faults

enum class Call {
  open_device,
  alloc_pd,
  reg_mr,
  create_comp_channel,
  create_cq,
  create_srq,
  create_qp,
  /// But never the moves to ERR and RESET.
  modify_qp,
  create_ah,
  post_send,
};
/// After `skip` more calls, the next `count` fail with the errno value `error`.
void fail_calls(Call call, int error, std::size_t count = 1, std::size_t skip = 0);
/// Limits what registrations and queue buffers may pin together, as RLIMIT_MEMLOCK does.
void limit_locked_bytes(std::size_t limit);
/// `filter` says how many copies of each datagram arrive. It must not call the double.
void filter_datagrams(std::function<unsigned(std::span<const std::byte>)> filter);

/// Completion queues made from now on belong to `node`, as do all queue pairs that ever use them.
void set_node(int node);
/// No packet gets to or from a node that is cut off. Destroying its objects then looks like a kill.
/// A request that cannot get through fails at once with RETRY_EXC_ERR.
void cut_off(int node, bool cut = true);

// Delivery

/// Requests normally run inside ibv_post_send. While delayed, only step() moves anything.
void set_delayed(bool delayed);
/// Takes one of the steps that are possible, picked by `choice`: a datagram arrives, or a queue pair's oldest
/// request runs or is acknowledged. Returns false if there is none. The same choices give the same run.
bool step(std::uint64_t choice);

// Observation

struct Counters {
  // Since reset(). The first three count reliable queue pairs only.
  std::size_t work_requests = 0;
  std::size_t signalled = 0;
  std::size_t inlined = 0;
  std::size_t datagrams = 0;
  std::size_t polls = 0;
  /// Calls, not buffers.
  std::size_t receive_posts = 0;
  std::size_t registrations = 0;
  std::size_t fork_inits = 0;
  /// Calls that enter the kernel on a real adapter.
  std::size_t kernel_calls = 0;

  // Now.
  std::size_t live_objects = 0;
  std::size_t live_contexts = 0;
  std::size_t live_reliable_pairs = 0;
  std::size_t shared_receives = 0;
  std::size_t locked_bytes = 0;
};
Counters counters();

struct Path {
  bool datagram = false;
  std::uint16_t source_lid = 0;
  std::uint16_t destination_lid = 0;
  std::uint16_t pkey = 0;
  std::uint8_t gid_index = 0;
  std::uint8_t service_level = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in code that the compiler writes
  friend auto operator<=>(const Path&, const Path&) = default;
};
/// Those that datagrams have taken or reliable queue pairs have been given.
std::set<Path> paths();

/// Whether this thread is in a call of the double. For telling its allocations from the caller's.
bool inside() noexcept;

}  // namespace weft::fake
#pragma GCC visibility pop
