#include "domain.hpp"

#include <cerrno>

#include "base/process.hpp"
#include "base/stand_in.hpp"
#include "base/text.hpp"

namespace weft::core {

struct Domain::Region final : Registration {
  explicit Region(Domain& owner) : domain(owner) {}
  ~Region() override {
    if (!handle) return;
    const std::lock_guard guard(domain.mutex);
    handle.reset();
    if (exposed) --domain.exposed_;
  }

  Domain& domain;
  /// Null for local use with a provider that needs no registration for that.
  Fid<fid_mr> handle;
  bool exposed = false;
};

Domain::Domain(Choice chosen) : choice(std::move(chosen)) {
  const StandIn stand_in(choice.hidden);
  fid_fabric* fabric = nullptr;
  check(fi_fabric(choice.info->fabric_attr, &fabric, nullptr), "fi_fabric");
  fabric_.reset(fabric);
  fid_domain* domain = nullptr;
  check(fi_domain(fabric, choice.info.get(), &domain, nullptr), "fi_domain");
  domain_.reset(domain);
}

void Domain::check(long result, const char* call) const {
  if (result >= 0) return;
  const int error = static_cast<int>(-result);
  refuse(error, "{} of provider {} on {}: {}", call, choice.provider, choice.info->domain_attr->name,
         fi_strerror(error));
}

Fid<fid_mr> Domain::register_range(MemoryRange range, std::uint64_t access) {
  const bool secret = (access & FI_REMOTE_READ) != 0 && !choice.demands(FI_MR_PROV_KEY);
  const std::uint64_t key = secret ? random_id() : ++last_local_key_;
  fid_mr* region = nullptr;
  check(
      fi_mr_reg(get(), reinterpret_cast<void*>(range.start), range.size, access, 0, key, 0, &region, nullptr),
      "fi_mr_reg");
  return Fid<fid_mr>(region);
}

std::unique_ptr<Registration> Domain::enroll(MemoryRange range, Access access, Purpose /*purpose*/) noexcept {
  try {
    auto region = std::make_unique<Region>(*this);
    region->range = range;
    if (!access.remote_read && !choice.demands(FI_MR_LOCAL)) return region;

    const std::lock_guard guard(mutex);
    region->handle = register_range(
        range, (access.local_write ? FI_READ : FI_SEND) | (access.remote_read ? FI_REMOTE_READ : 0));
    region->remote = {choice.demands(FI_MR_VIRT_ADDR) ? range.start : 0, fi_mr_key(region->handle.get())};
    region->exposed = access.remote_read;
    if (region->exposed) ++exposed_;
    return region;
  } catch (const Error& error) {
    errno = error.code();
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  return nullptr;
}

bool Domain::pins_pages() const noexcept { return choice.on_adapter; }

void* Domain::descriptor_of(const Registration* registration) noexcept {
  const auto* const region = static_cast<const Region*>(registration);
  return region != nullptr && region->handle ? fi_mr_desc(region->handle.get()) : nullptr;
}

}  // namespace weft::core
