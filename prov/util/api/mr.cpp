// fi_mr(3).
//
// A descriptor is never looked at: the registration cache finds memory by its address, and knows whether the
// pages are still the same. So a stale or made-up descriptor can do no harm.
#include "api/arguments.hpp"
#include "api/objects.hpp"

namespace weft::api {
namespace {

struct Mr : fid_mr, Object {
  using Fid = fid_mr;
  explicit Mr(Domain& owner) : fid_mr{}, domain(&owner), use(owner.open_regions) {}
  Mr(const Mr&) = delete;
  ~Mr() {
    if (remote) domain->regions.close(key);
  }

  Domain* const domain;
  const SpreadCount::One use;
  std::optional<Use<Cntr>> counter;
  std::uint64_t base = 0;
  /// Only a region with remote rights is in the domain's table, and takes up its key.
  bool remote = false;
};

int bind_to_mr(fid* object, fid* other, std::uint64_t flags) noexcept {
  return guarded([&] {
    Mr& mr = from<Mr>(object);
    // Every endpoint of the domain serves every region.
    if (required(other, "bfid").fclass == FI_CLASS_EP) return require_flags(flags, 0);
    if (other->fclass != FI_CLASS_CNTR) refuse(FI_EINVAL, "a region binds only to a counter or an endpoint");
    Cntr& cntr = sibling<Cntr>(other, cntr_object_ops, *mr.domain);
    if (flags != FI_REMOTE_WRITE)
      refuse(FI_EBADFLAGS, "a region's counter binds with FI_REMOTE_WRITE, not {:#x}", flags);
    if (!mr.remote) refuse(FI_EINVAL, "a region without remote rights has nothing to count");
    if (const std::lock_guard guard(cntr.follower_mutex); !cntr.follower)
      cntr.follower.emplace(mr.domain->endpoints, cntr.counter);
    mr.domain->regions.bind(mr.key, cntr.counter);
    mr.counter.emplace(cntr);
  });
}

int control_mr(fid* object, int command, void* argument) noexcept {
  return guarded([&] {
    Mr& mr = from<Mr>(object);
    if (command == FI_ENABLE) return 0;
    if (command == FI_REFRESH) {
      if (mr.remote) mr.domain->regions.refresh(mr.key);
      return 0;
    }
    if (command != FI_GET_RAW_MR) refuse(FI_ENOSYS, "a region has no control command {}", command);
    const auto& raw = required(static_cast<struct fi_mr_raw_attr*>(argument), "the argument");
    if (std::exchange(required(raw.key_size, "key_size"), sizeof mr.key) < sizeof mr.key)
      return -FI_ETOOSMALL;
    required(raw.base_addr, "base_addr") = mr.base;
    std::memcpy(&required(raw.raw_key, "raw_key"), &mr.key, sizeof mr.key);
    return 0;
  });
}

constinit fi_ops mr_object_ops = object_ops<Mr>(bind_to_mr, control_mr);

Region region_for(const Domain& domain, const fi_mr_attr& attributes) {
  constexpr std::uint64_t kRights = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
  // Some callers pass their capabilities along with the rights.
  if ((attributes.access & ~(kRights | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE)) != 0) {
    refuse(FI_EINVAL, "access {:#x} holds bits that are no rights", attributes.access);
  }
  if (attributes.offset != 0) refuse(FI_EINVAL, "a region's offset is reserved, and must be 0");

  Region region{.key = attributes.requested_key, .allocated = (domain.mr_mode & FI_MR_ALLOCATED) != 0};
  const bool writable = (attributes.access & FI_REMOTE_WRITE) != 0;
  region.access = {.local_write = writable,
                   .remote_read = (attributes.access & FI_REMOTE_READ) != 0,
                   .remote_write = writable};
  for (const iovec& piece : checked_array(attributes.mr_iov, attributes.iov_count)) {
    const auto start = reinterpret_cast<std::uintptr_t>(piece.iov_base);
    if (piece.iov_len > UINTPTR_MAX - std::max<std::uintptr_t>(start, region.memory.size())) {
      refuse(FI_EINVAL, "{} bytes at {:#x} run past the end of the address space", piece.iov_len, start);
    }
    // Programs that offer FI_MR_ALLOCATED still open the whole address space this way.
    if (start == 0) region.allocated = false;
    region.memory.append(piece.iov_base, piece.iov_len);
  }
  if ((domain.mr_mode & FI_MR_VIRT_ADDR) != 0)
    region.base = reinterpret_cast<std::uintptr_t>(region.memory.start());
  return region;
}

int register_attributes(fid* object, const fi_mr_attr* attributes, std::uint64_t flags,
                        fid_mr** result) noexcept {
  return guarded([&] {
    Domain& domain = from<Domain>(object);
    domain.require_own();
    require_flags(flags, FI_RMA_EVENT);
    required(result, "mr");
    const Region region = region_for(domain, required(attributes, "attr"));

    auto mr = std::make_unique<Mr>(domain);
    static_cast<fid_mr&>(*mr) = {{FI_CLASS_MR, attributes->context, &mr_object_ops}, mr.get(), region.key};
    mr->base = region.base;
    const bool choose_key = (domain.mr_mode & FI_MR_PROV_KEY) != 0;
    if (region.access.remote_read || region.access.remote_write) {
      mr->key = domain.regions.open(region, choose_key);
      mr->remote = true;
    } else if (choose_key) {
      mr->key = 0;  // which the table never chooses
    }
    if (domain.reports_registrations) {
      const fi_eq_entry event{&mr->fid, attributes->context, 0};
      (*domain.events)->queue.push(FI_MR_COMPLETE, std::as_bytes(std::span(&event, 1)));
    }
    *result = mr.release();
  });
}

int register_vector(fid* domain, const iovec* pieces, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** result,
                    void* context) noexcept {
  const fi_mr_attr attributes{pieces, count, access, offset, key, context};
  return register_attributes(domain, &attributes, flags, result);
}

int register_buffer(fid* domain, const void* start, std::size_t size, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** result,
                    void* context) noexcept {
  const iovec piece{const_cast<void*>(start), size};
  return register_vector(domain, &piece, 1, access, offset, key, flags, result, context);
}

}  // namespace

constinit fi_ops_mr mr_ops{sizeof(fi_ops_mr), register_buffer, register_vector, register_attributes};

}  // namespace weft::api
