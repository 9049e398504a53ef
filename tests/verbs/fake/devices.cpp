// Devices, ports, protection domains, registrations and address handles.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <endian.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "world.hpp"

#undef ibv_query_port

namespace weft::fake {
namespace {

Adapter& adapter_of(ibv_context* context) { return static_cast<Context*>(context)->adapter; }

const PortSpec* port_of(const Adapter& adapter, unsigned number) {
  if (number >= 1 && number <= adapter.spec.ports.size()) return &adapter.spec.ports[number - 1];
  violation("no port " + std::to_string(number));
  return nullptr;
}

bool fork_init_needed() {
  return std::any_of(world().adapters.begin(), world().adapters.end(),
                     [](const Adapter& adapter) { return adapter.spec.needs_fork_init; });
}

/// libfabric's own providers open every device, with calls that the double does not have.
bool is_libfabric(const void* caller) {
  Dl_info library{};
  return dladdr(caller, &library) != 0 && std::strstr(library.dli_fname, "/libfabric.so") != nullptr;
}

/// Null for events of a port or device.
Object* subject_of(const ibv_async_event& event) {
  const bool of_pair =
      event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED || event.event_type == IBV_EVENT_QP_ACCESS_ERR;
  if (of_pair) return static_cast<Pair*>(event.element.qp);
  return event.event_type == IBV_EVENT_CQ_ERR ? static_cast<Queue*>(event.element.cq) : nullptr;
}

}  // namespace

std::optional<ibv_gid> gid_at(const PortSpec& port, std::size_t index) {
  if (index >= port.gids.size()) return std::nullopt;
  const std::string& address = port.gids[index].address;
  const std::string text = address.find(':') == std::string::npos ? "::ffff:" + address : address;
  ibv_gid gid{};
  return inet_pton(AF_INET6, text.c_str(), gid.raw) == 1 ? std::optional(gid) : std::nullopt;
}

std::byte* resolve(const ibv_pd* domain, std::uint32_t key, std::uint64_t address, std::size_t size,
                   unsigned rights) {
  const Region* const region = adapter_of(domain->context).regions.find(key);
  if (region == nullptr || region->pd != domain || (region->access & rights) != rights) return nullptr;
  const std::uint64_t offset = address - region->iova;
  if (address < region->iova || size > region->length || offset > region->length - size) return nullptr;
  return static_cast<std::byte*>(region->addr) + offset;
}

bool valid_path(const Adapter& adapter, const ibv_ah_attr& path) {
  const PortSpec* const port = port_of(adapter, path.port_num);
  if (port == nullptr) return false;
  if ((port->ethernet || port->grh_required) && path.is_global == 0) {
    violation("a path on this port needs a global route");
    return false;
  }
  errno = ENODATA;  // not a violation: the table may have changed a moment ago
  return path.is_global == 0 || gid_at(*port, path.grh.sgid_index);
}

FAKE_EXPORT ibv_device** ibv_get_device_list(int* count) {
  const bool hidden = is_libfabric(__builtin_return_address(0));
  const Guard guard;
  auto** const list = new ibv_device* [world().adapters.size() + 1] {};
  int listed = 0;
  for (Adapter& adapter : world().adapters) {
    if (!hidden) list[listed++] = &adapter.device;
  }
  if (count != nullptr) *count = listed;
  return list;
}

FAKE_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

FAKE_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
  const Guard guard;
  if (injected(Call::open_device) != 0) return nullptr;
  Adapter& adapter = *std::find_if(world().adapters.begin(), world().adapters.end(),
                                   [&](const Adapter& each) { return &each.device == device; });
  auto* const context = new Context(adapter);
  context->device = device;
  context->cmd_fd = -1;
  context->async_fd = context->events.descriptor;
  context->num_comp_vectors = 1;
  install_operations(context->ops);
  adapter.contexts.push_back(context);
  ++world().counters.live_contexts;
  return context;
}

FAKE_EXPORT int ibv_close_device(ibv_context* handle) {
  const Guard guard;
  auto* const context = static_cast<Context*>(handle);
  if (!context->may_destroy("ibv_close_device")) return -1;
  std::erase(context->adapter.contexts, context);
  --world().counters.live_contexts;
  delete context;
  return 0;
}

FAKE_EXPORT int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  const Guard guard;
  const DeviceSpec& spec = adapter_of(context).spec;
  *limits = {};
  limits->vendor_id = spec.vendor_id;
  limits->max_mr_size = UINT64_MAX;
  limits->max_qp = limits->max_cq = limits->max_mr = limits->max_srq = 1 << 18;
  limits->max_qp_wr = spec.max_qp_wr;
  limits->max_srq_wr = spec.max_qp_wr - 1;
  limits->max_sge = limits->max_sge_rd = limits->max_srq_sge = 30;
  limits->max_cqe = spec.max_cqe;
  limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = spec.max_reads;
  limits->phys_port_cnt = static_cast<std::uint8_t>(spec.ports.size());
  return 0;
}

// The header's inline function has zeroed a whole ibv_port_attr.
FAKE_EXPORT int ibv_query_port(ibv_context* context, std::uint8_t number, _compat_ibv_port_attr* result) {
  const Guard guard;
  const PortSpec* const port = port_of(adapter_of(context), number);
  if (port == nullptr) return EINVAL;
  ibv_port_attr& attributes = *reinterpret_cast<ibv_port_attr*>(result);
  attributes.state = port->state;
  attributes.max_mtu = attributes.active_mtu = port->mtu;
  attributes.gid_tbl_len = static_cast<int>(port->gids.size() + 4);
  attributes.max_msg_sz = 1 << 30;
  attributes.pkey_tbl_len = static_cast<std::uint16_t>(port->pkeys.size());
  attributes.lid = port->lid;
  attributes.sm_lid = port->sm_lid;
  attributes.lmc = port->lmc;
  attributes.active_width = 2;
  attributes.active_speed = port->speed;
  attributes.link_layer = port->ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  attributes.flags = port->grh_required ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
}

FAKE_EXPORT ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room,
                                         std::uint32_t, size_t) {
  const Guard guard;
  std::size_t count = 0;
  std::uint32_t number = 0;
  for (const PortSpec& port : adapter_of(context).spec.ports) {
    ++number;
    for (std::uint32_t index = 0; index < port.gids.size(); ++index) {
      const std::optional<ibv_gid> gid = gid_at(port, index);
      if (!gid) continue;
      if (count == room) return -violation("too little room for the GID table");
      entries[count++] = {*gid, index, number, port.gids[index].type, 0};
    }
  }
  return static_cast<ssize_t>(count);
}

FAKE_EXPORT int ibv_query_pkey(ibv_context* context, std::uint8_t number, int index, __be16* key) {
  const Guard guard;
  const PortSpec* const port = port_of(adapter_of(context), number);
  if (port == nullptr || static_cast<std::size_t>(index) >= port->pkeys.size()) return -1;
  *key = htobe16(port->pkeys[static_cast<std::size_t>(index)]);
  return 0;
}

FAKE_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* result) {
  const Guard guard;
  const std::optional<ibv_async_event> event = static_cast<Context*>(context)->events.pop();
  if (!event) return -1;
  if (Object* const subject = subject_of(*event)) ++subject->unacknowledged;
  *result = *event;
  return 0;
}

FAKE_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
  const Guard guard;
  if (Object* const subject = subject_of(*event)) --subject->unacknowledged;
}

FAKE_EXPORT ibv_fork_status ibv_is_fork_initialized() {
  const Guard guard;
  if (!fork_init_needed()) return IBV_FORK_UNNEEDED;
  return world().counters.fork_inits != 0 ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

FAKE_EXPORT int ibv_fork_init() {
  const Guard guard;
  ++world().counters.fork_inits;
  return 0;
}

FAKE_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Guard guard;
  if (injected(Call::alloc_pd) != 0) return nullptr;
  auto* const domain = new Domain();
  domain->context = context;
  domain->uses(*static_cast<Context*>(context));
  return domain;
}

FAKE_EXPORT int ibv_dealloc_pd(ibv_pd* handle) {
  const Guard guard;
  auto* const domain = static_cast<Domain*>(handle);
  if (!domain->may_destroy("ibv_dealloc_pd")) return EBUSY;
  delete domain;
  return 0;
}

FAKE_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, std::uint64_t iova,
                                     unsigned access) {
  const Guard guard;
  const auto refuse = [](int error) {
    errno = error;
    return nullptr;
  };
  if (injected(Call::reg_mr) != 0) return nullptr;
  Adapter& adapter = adapter_of(domain->context);
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(start) % page;
  const bool writes = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  if (iova % page != offset) return refuse(violation("an iova must have its address's page offset"));
  if (!writes && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0) {
    return refuse(violation("remote write needs local write"));
  }
  if (fork_init_needed() && world().counters.fork_inits == 0)
    violation("a registration before ibv_fork_init");
  if (adapter.spec.relaxed_only && (access & IBV_ACCESS_RELAXED_ORDERING) == 0) return refuse(EOPNOTSUPP);
  if (size == 0 || size > SIZE_MAX / 2) return refuse(EINVAL);

  auto region = std::make_unique<Region>();
  if (!region->pin(offset + size)) return nullptr;
  // This faults pages in, and fails, just as pinning them would.
  if (madvise(static_cast<std::byte*>(start) - offset, offset + size,
              writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0) {
    return refuse(EFAULT);
  }
  region->context = domain->context;
  region->pd = domain;
  region->addr = start;
  region->length = size;
  region->lkey = region->rkey = adapter.regions.add(*region);
  region->iova = iova;
  region->access = access;
  region->uses(*static_cast<Domain*>(domain));
  ++world().counters.registrations;
  return region.release();
}

FAKE_EXPORT int ibv_dereg_mr(ibv_mr* handle) {
  const Guard guard;
  auto* const region = static_cast<Region*>(handle);
  if (!region->may_destroy("ibv_dereg_mr")) return EBUSY;
  adapter_of(region->context).regions.remove(region->lkey);
  delete region;
  return 0;
}

FAKE_EXPORT ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* path) {
  const Guard guard;
  if (injected(Call::create_ah) != 0 || !valid_path(adapter_of(domain->context), *path)) return nullptr;
  auto* const destination = new Destination();
  destination->context = domain->context;
  destination->pd = domain;
  destination->path = *path;
  destination->uses(*static_cast<Domain*>(domain));
  return destination;
}

FAKE_EXPORT int ibv_destroy_ah(ibv_ah* handle) {
  const Guard guard;
  auto* const destination = static_cast<Destination*>(handle);
  if (destination->unacknowledged != 0) return violation("an address handle must outlast its sends", EBUSY);
  delete destination;
  return 0;
}

}  // namespace weft::fake
