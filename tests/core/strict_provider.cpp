// The provider "strict", which offers the least and demands the most, and aborts when a demand is not met.
// It completes each batch in reverse order. libfabric's TCP provider carries its bytes.
//
// STRICT_VARIANT changes it: "adapter" adds RMA and a fi_nic and drops FI_MR_ENDPOINT; "guessable" is the
// same without the fi_nic; "long" has names of 48 bytes; "lossy" drops each endpoint's tenth message.
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string_view>

#define DEMAND(condition) \
  ((condition) ? void() : (std::fputs("strict: unmet demand: " #condition "\n", stderr), std::abort()))

namespace {

constexpr std::size_t kPrefix = 24;
constexpr std::size_t kLargest = 1024;
constexpr std::uint64_t kModes = FI_CONTEXT2 | FI_MSG_PREFIX;
constexpr std::uint64_t kRma = FI_RMA | FI_READ | FI_REMOTE_READ;
constexpr unsigned char kScribble = 0xa5;

bool variant(std::string_view name) {
  const char* const value = std::getenv("STRICT_VARIANT");
  return value != nullptr && name == value;
}
bool has_rma() { return variant("adapter") || variant("guessable"); }
std::size_t name_size() { return variant("long") ? 48 : 32; }
int mr_modes() {
  return FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | (has_rma() ? 0 : FI_MR_ENDPOINT);
}

fi_info* carrier() {
  constexpr std::uint64_t kUnlayeredAndHidden = std::uint64_t{3} << 59;
  fi_info* found = nullptr;
  for (const char* name : {"tcp", "net"}) {
    fi_info* const hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->name = strdup("lo");
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(name);
    if (found == nullptr) fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, kUnlayeredAndHidden, hints, &found);
    fi_freeinfo(hints);
  }
  DEMAND(found != nullptr);
  return found;
}

/// One of our objects, and the carrier's behind it.
template <typename Self, typename Fid>
struct Wrapper : Fid {
  explicit Wrapper(std::size_t fclass) : Fid{} {
    static fi_ops base{.size = sizeof(fi_ops), .close = [](::fid* object) {
                         DEMAND(fi_close(&of(object).inner->fid) == 0);
                         delete &of(object);
                         return 0;
                       }};
    this->fid = {fclass, nullptr, &base};
  }
  static Self& of(void* object) { return static_cast<Self&>(*static_cast<Fid*>(object)); }

  Fid* inner = nullptr;
};

struct Endpoint;

struct Domain : Wrapper<Domain, fid_domain> {
  Domain() : Wrapper(FI_CLASS_DOMAIN) {}
  std::set<const void*> regions;
  std::set<const Endpoint*> endpoints;
  /// The endpoint of each context under way.
  std::map<void*, const Endpoint*> contexts;
  std::uint64_t last_key = 0;
};

struct Region : Wrapper<Region, fid_mr> {
  explicit Region(Domain& owner) : Wrapper(FI_CLASS_MR), domain(owner) { domain.regions.insert(this); }
  ~Region() {
    DEMAND(!domain.endpoints.contains(bound));
    domain.regions.erase(this);
  }
  Domain& domain;
  const char* start = nullptr;
  std::size_t size = 0;
  std::uint64_t access = 0;
  const Endpoint* bound = nullptr;
  bool enabled = false;
};

struct Addresses : Wrapper<Addresses, fid_av> {
  Addresses() : Wrapper(FI_CLASS_AV) {}
};

struct Queue : Wrapper<Queue, fid_cq> {
  explicit Queue(Domain& owner) : Wrapper(FI_CLASS_CQ), domain(owner) {}
  void complete(void* context) const {
    const auto* const bytes = static_cast<const unsigned char*>(context);
    DEMAND(std::count(bytes, bytes + sizeof(fi_context2), kScribble) == sizeof(fi_context2));
    domain.contexts.erase(context);
  }
  Domain& domain;
};

struct Endpoint : Wrapper<Endpoint, fid_ep> {
  explicit Endpoint(Domain& owner) : Wrapper(FI_CLASS_EP), domain(owner) { domain.endpoints.insert(this); }
  ~Endpoint() {
    domain.endpoints.erase(this);
    std::erase_if(domain.contexts, [this](const auto& entry) { return entry.second == this; });
  }

  /// Checks an operation's buffer and context, and then makes `call`.
  template <typename Call>
  ssize_t post(const void* buffer, std::size_t size, void* descriptor, std::uint64_t access, void* context,
               Call call) {
    DEMAND(domain.regions.contains(descriptor));
    const Region& region = *static_cast<Region*>(descriptor);
    const char* const start = static_cast<const char*>(buffer);
    DEMAND(start >= region.start && start + size <= region.start + region.size);
    DEMAND((region.access & access) == access);
    DEMAND(has_rma() || (region.bound == this && region.enabled));
    DEMAND(context != nullptr && !domain.contexts.contains(context));
    std::memset(context, kScribble, sizeof(fi_context2));
    const ssize_t result = call();
    if (result == 0) domain.contexts[context] = this;
    return result;
  }

  Domain& domain;
  unsigned sent = 0;
};

char* past_prefix(const void* buffer, std::size_t size) {
  DEMAND(size >= kPrefix);
  return static_cast<char*>(std::memset(const_cast<void*>(buffer), kScribble, kPrefix)) + kPrefix;
}

fi_ops_msg message_ops{
    .size = sizeof(fi_ops_msg),
    .recv =
        [](fid_ep* ep, void* buffer, size_t size, void* descriptor, fi_addr_t from, void* context) {
          Endpoint& self = Endpoint::of(ep);
          return self.post(buffer, size, descriptor, FI_RECV, context, [&] {
            return fi_recv(self.inner, past_prefix(buffer, size), size - kPrefix, nullptr, from, context);
          });
        },
    .send =
        [](fid_ep* ep, const void* buffer, size_t size, void* descriptor, fi_addr_t to, void* context) {
          DEMAND(size <= kLargest);
          Endpoint& self = Endpoint::of(ep);
          return self.post(buffer, size, descriptor, FI_SEND, context, [&] {
            const std::size_t carried = variant("lossy") && self.sent == 9 ? 0 : size - kPrefix;
            const ssize_t result =
                fi_send(self.inner, past_prefix(buffer, size), carried, nullptr, to, context);
            if (result == 0) ++self.sent;
            return result;
          });
        }};

/// A key holds the low bits of its region's address, so that a virtual address can become an offset.
constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 40) - 1;

fi_ops_rma rma_ops{.size = sizeof(fi_ops_rma),
                   .readmsg = [](fid_ep* ep, const fi_msg_rma* request, uint64_t /*flags*/) {
                     const iovec to = *request->msg_iov;
                     const fi_rma_iov from = *request->rma_iov;
                     DEMAND(variant("adapter") && request->iov_count == 1 && request->rma_iov_count == 1);
                     DEMAND(to.iov_len == from.len && from.len <= kLargest);
                     Endpoint& self = Endpoint::of(ep);
                     return self.post(to.iov_base, from.len, *request->desc, FI_READ, request->context, [&] {
                       return fi_read(self.inner, to.iov_base, from.len, nullptr, request->addr,
                                      (from.addr - from.key) & kAddressBits, from.key, request->context);
                     });
                   }};

/// The socket address comes last, so that every byte of a name counts.
fi_ops_cm name_ops{.size = sizeof(fi_ops_cm), .getname = [](fid* ep, void* name, size_t* size) {
                     const bool fits = *size >= name_size();
                     *size = name_size();
                     if (!fits) return -FI_ETOOSMALL;
                     std::size_t inner_size = sizeof(sockaddr_in);
                     std::memset(name, kScribble, *size);
                     return fi_getname(&Endpoint::of(ep).inner->fid,
                                       static_cast<char*>(name) + *size - inner_size, &inner_size);
                   }};

const void* socket_address(const void* name) {
  DEMAND(*static_cast<const unsigned char*>(name) == kScribble);
  return static_cast<const char*>(name) + name_size() - sizeof(sockaddr_in);
}

fi_ops_av address_ops{
    .size = sizeof(fi_ops_av),
    .insert =
        [](fid_av* av, const void* name, size_t count, fi_addr_t* address, uint64_t flags, void* context) {
          return fi_av_insert(Addresses::of(av).inner, socket_address(name), count, address, flags, context);
        },
    .remove = [](fid_av* av, fi_addr_t* address, size_t count,
                 uint64_t flags) { return fi_av_remove(Addresses::of(av).inner, address, count, flags); },
    .straddr =
        [](fid_av* av, const void* name, char* words, size_t* size) {
          return fi_av_straddr(Addresses::of(av).inner, socket_address(name), words, size);
        }};

fi_ops_cq queue_ops{.size = sizeof(fi_ops_cq),
                    .read =
                        [](fid_cq* cq, void* buffer, size_t most) {
                          const ssize_t count = fi_cq_read(Queue::of(cq).inner, buffer, most);
                          auto* const entries = static_cast<fi_cq_msg_entry*>(buffer);
                          for (ssize_t i = 0; i < count; ++i) {
                            Queue::of(cq).complete(entries[i].op_context);
                            entries[i].len += kPrefix;
                          }
                          if (count > 0) std::reverse(entries, entries + count);
                          return count;
                        },
                    .readerr =
                        [](fid_cq* cq, fi_cq_err_entry* entry, uint64_t flags) {
                          const ssize_t count = fi_cq_readerr(Queue::of(cq).inner, entry, flags);
                          if (count > 0) Queue::of(cq).complete(entry->op_context);
                          return count;
                        }};

int register_region(fid* domain, const void* start, size_t size, uint64_t access, uint64_t /*offset*/,
                    uint64_t /*requested_key*/, uint64_t flags, fid_mr** opened, void* context) {
  auto* const region = new Region(Domain::of(domain));
  region->fid.ops->bind = [](fid* mr, fid* ep, uint64_t) {
    Region::of(mr).bound = &Endpoint::of(ep);
    return 0;
  };
  region->fid.ops->control = [](fid* mr, int command, void*) {
    DEMAND(command == FI_ENABLE && Region::of(mr).bound != nullptr);
    Region::of(mr).enabled = true;
    return 0;
  };
  region->start = static_cast<const char*>(start);
  region->size = size;
  region->access = access;
  region->mem_desc = region;
  region->key = ++region->domain.last_key << 40 | (reinterpret_cast<std::uintptr_t>(start) & kAddressBits);
  *opened = region;
  return fi_mr_reg(region->domain.inner, start, size, access, 0, region->key, flags, &region->inner, context);
}

int open_endpoint(fid_domain* domain, fi_info*, fid_ep** opened, void* context) {
  auto* const endpoint = new Endpoint(Domain::of(domain));
  endpoint->fid.ops->bind = [](fid* ep, fid* other, uint64_t flags) {
    fid* const inner =
        other->fclass == FI_CLASS_AV ? &Addresses::of(other).inner->fid : &Queue::of(other).inner->fid;
    return fi_ep_bind(Endpoint::of(ep).inner, inner, flags);
  };
  endpoint->fid.ops->control = [](fid* ep, int command, void* argument) {
    return fi_control(&Endpoint::of(ep).inner->fid, command, argument);
  };
  endpoint->cm = &name_ops;
  endpoint->msg = &message_ops;
  endpoint->rma = &rma_ops;
  *opened = endpoint;
  fi_info* const info = carrier();
  const int result = fi_endpoint(endpoint->domain.inner, info, &endpoint->inner, context);
  fi_freeinfo(info);
  return result;
}

fi_ops_mr region_ops{.size = sizeof(fi_ops_mr), .reg = register_region};

fi_ops_domain domain_ops{.size = sizeof(fi_ops_domain),
                         .av_open =
                             [](fid_domain* domain, fi_av_attr* attributes, fid_av** opened, void* context) {
                               auto* const addresses = new Addresses;
                               addresses->ops = &address_ops;
                               *opened = addresses;
                               return fi_av_open(Domain::of(domain).inner, attributes, &addresses->inner,
                                                 context);
                             },
                         .cq_open =
                             [](fid_domain* domain, fi_cq_attr* attributes, fid_cq** opened, void* context) {
                               if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
                               DEMAND(attributes->format == FI_CQ_FORMAT_MSG);
                               auto* const queue = new Queue(Domain::of(domain));
                               queue->ops = &queue_ops;
                               *opened = queue;
                               return fi_cq_open(queue->domain.inner, attributes, &queue->inner, context);
                             },
                         .endpoint = open_endpoint};

struct Fabric : Wrapper<Fabric, fid_fabric> {
  Fabric() : Wrapper(FI_CLASS_FABRIC) {}
};

fi_ops_fabric fabric_ops{.size = sizeof(fi_ops_fabric),
                         .domain = [](fid_fabric* fabric, fi_info*, fid_domain** opened, void* context) {
                           auto* const domain = new Domain;
                           domain->ops = &domain_ops;
                           domain->mr = &region_ops;
                           *opened = domain;
                           fi_info* const info = carrier();
                           const int result =
                               fi_domain(Fabric::of(fabric).inner, info, &domain->inner, context);
                           fi_freeinfo(info);
                           return result;
                         }};

int open_fabric(fi_fabric_attr*, fid_fabric** opened, void* context) {
  auto* const fabric = new Fabric;
  fabric->ops = &fabric_ops;
  *opened = fabric;
  fi_info* const info = carrier();
  const int result = fi_fabric(info->fabric_attr, &fabric->inner, context);
  fi_freeinfo(info);
  return result;
}

fid_nic* adapter() {
  static fid_nic nic;
  static fi_ops ops{.size = sizeof(fi_ops),
                    .close = [](fid*) { return 0; },
                    .control =
                        [](fid*, int, void* copy) {
                          *static_cast<fid_nic**>(copy) = &nic;
                          return 0;
                        }};
  nic.fid = {FI_CLASS_NIC, nullptr, &ops};
  return &nic;
}

int get_info(uint32_t, const char*, const char*, uint64_t, const fi_info* hints, fi_info** found) {
  const std::uint64_t caps = FI_MSG | FI_SEND | FI_RECV | (has_rma() ? kRma : 0);
  if (hints == nullptr || hints->domain_attr == nullptr || (hints->caps & ~caps) != 0 ||
      (hints->mode & kModes) != kModes || (hints->domain_attr->mr_mode & mr_modes()) != mr_modes()) {
    return -FI_ENODATA;
  }
  fi_info& info = *(*found = fi_allocinfo());
  info.caps = caps;
  info.mode = kModes;
  *info.tx_attr = {.msg_order = FI_ORDER_SAS, .size = 64, .iov_limit = 1, .rma_iov_limit = 1};
  *info.rx_attr = {.msg_order = FI_ORDER_SAS, .size = 8, .iov_limit = 1};
  *info.ep_attr = {.type = FI_EP_RDM, .max_msg_size = kLargest, .msg_prefix_size = kPrefix};
  *info.domain_attr = {
      .name = strdup("strict0"), .av_type = FI_AV_MAP, .mr_mode = mr_modes(), .mr_key_size = 8};
  info.fabric_attr->name = strdup("strict");
  info.src_addrlen = name_size();
  info.src_addr = std::calloc(1, info.src_addrlen);
  if (variant("adapter")) info.nic = adapter();
  return 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  static fi_provider provider{.name = "strict", .getinfo = get_info, .fabric = open_fabric};
  provider.fi_version = fi_version();
  return &provider;
}
