// A libfabric provider that moves no data: every tagged send and receive completes at once. It has only the
// calls that Open MPI's ofi MTL makes in weft-bench-overhead, and one object of each class.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace {

/// Converts to any of libfabric's function pointers, as a function that returns `Result`.
template <int Result>
struct Returns {
  template <typename Status, typename... Arguments>
  using Function = Status (*)(Arguments...);
  template <typename Status, typename... Arguments>
  constexpr operator Function<Status, Arguments...>() const {
    return [](Arguments...) { return Status{Result}; };
  }
};
constexpr Returns<0> kSucceed;

std::array<fi_cq_tagged_entry, 256> completions;
std::size_t written = 0;
std::size_t taken = 0;

ssize_t complete(void* context, std::uint64_t flags, std::size_t size, std::uint64_t tag) {
  if (written - taken == completions.size()) return -FI_EAGAIN;
  completions[written++ % completions.size()] = {context, flags | FI_TAGGED, size, nullptr, 0, tag};
  return 0;
}

ssize_t receive(fid_ep*, void*, std::size_t size, void*, fi_addr_t, std::uint64_t tag, std::uint64_t,
                void* context) {
  return complete(context, FI_RECV | FI_REMOTE_CQ_DATA, size, tag);
}

ssize_t send(fid_ep*, const void*, std::size_t, void*, std::uint64_t, fi_addr_t, std::uint64_t,
             void* context) {
  return complete(context, FI_SEND, 0, 0);
}

ssize_t read_queue(fid_cq*, void* entries, std::size_t room) {
  const std::size_t count = std::min(room, written - taken);
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<fi_cq_tagged_entry*>(entries)[i] = completions[taken++ % completions.size()];
  }
  return count == 0 ? -FI_EAGAIN : static_cast<ssize_t>(count);
}

int get_name(fid_t, void* name, std::size_t* length) {
  const bool fits = *length >= sizeof(fi_addr_t);
  *length = sizeof(fi_addr_t);
  if (!fits) return -FI_ETOOSMALL;
  std::memset(name, 0, *length);
  return 0;
}

int insert(fid_av*, const void*, std::size_t count, fi_addr_t* addresses, std::uint64_t, void*) {
  std::fill_n(addresses, count, 0);
  return static_cast<int>(count);
}

/// Serves as any call that opens an object.
template <auto& Instance>
constexpr auto kOpen = [](auto*, auto*, auto** out, void*) {
  *out = &Instance;
  return 0;
};

fi_ops object_ops{.size = sizeof(fi_ops), .close = kSucceed, .bind = kSucceed, .control = kSucceed};
fi_ops_ep endpoint_ops{.size = sizeof(fi_ops_ep), .getopt = Returns<-FI_ENOPROTOOPT>(), .setopt = kSucceed};
fi_ops_cm name_ops{.size = sizeof(fi_ops_cm), .getname = get_name};
fi_ops_tagged tagged_ops{
    .size = sizeof(fi_ops_tagged), .recv = receive, .senddata = send, .injectdata = kSucceed};
fi_ops_cq queue_ops{.size = sizeof(fi_ops_cq), .read = read_queue};
fi_ops_av address_ops{.size = sizeof(fi_ops_av), .insert = insert, .remove = kSucceed};

fid_ep endpoint{.fid = {.ops = &object_ops}, .ops = &endpoint_ops, .cm = &name_ops, .tagged = &tagged_ops};
fid_cq queue{.fid = {.ops = &object_ops}, .ops = &queue_ops};
fid_av addresses{.fid = {.ops = &object_ops}, .ops = &address_ops};
fi_ops_domain domain_ops{.size = sizeof(fi_ops_domain),
                         .av_open = kOpen<addresses>,
                         .cq_open = kOpen<queue>,
                         .endpoint = kOpen<endpoint>};
fid_domain domain{.fid = {.ops = &object_ops}, .ops = &domain_ops};
fi_ops_fabric fabric_ops{.size = sizeof(fi_ops_fabric), .domain = kOpen<domain>};
fid_fabric fabric{.fid = {.ops = &object_ops}, .ops = &fabric_ops};

int get_info(std::uint32_t, const char*, const char*, std::uint64_t, const fi_info* hints, fi_info** out) {
  if (hints == nullptr || hints->ep_attr == nullptr || hints->ep_attr->type != FI_EP_RDM) return -FI_ENODATA;
  if (hints->caps & (FI_HMEM | FI_RMA | FI_ATOMIC)) return -FI_ENODATA;
  fi_info* const info = *out = fi_allocinfo();
  if (info == nullptr) return -FI_ENOMEM;
  info->caps = hints->caps;
  info->fabric_attr->name = strdup("nothing");
  info->domain_attr->name = strdup("nothing");
  info->domain_attr->threading = FI_THREAD_DOMAIN;
  info->domain_attr->cq_data_size = 8;
  info->domain_attr->max_ep_tx_ctx = info->domain_attr->max_ep_rx_ctx = 1;
  info->ep_attr->type = FI_EP_RDM;
  info->ep_attr->max_msg_size = SIZE_MAX;
  info->ep_attr->mem_tag_format = 0xaaaaaaaaaaaaaaaaU;
  info->tx_attr->inject_size = 128;
  return 0;
}

int open_fabric(fi_fabric_attr*, fid_fabric** out, void*) {
  *out = &fabric;
  return 0;
}

fi_provider provider{
    .version = FI_VERSION(1, 0), .name = "nothing", .getinfo = get_info, .fabric = open_fabric};

}  // namespace

extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  provider.fi_version = fi_version();
  return &provider;
}
