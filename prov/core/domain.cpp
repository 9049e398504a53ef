#include "domain.hpp"

#include <cerrno>

#include "base/process.hpp"
#include "base/stand_in.hpp"
#include "base/text.hpp"

namespace weft::core {

Domain::Region::~Region() {
  if (access == 0) return;
  const std::lock_guard guard(domain.mutex);
  handle.reset();
  domain.regions_.erase(domain.regions_.iterator_to(*this));
  if ((access & FI_REMOTE_READ) != 0) --domain.exposed_;
}

Domain::Domain(Choice chosen) : choice(std::move(chosen)) {
  const StandIn stand_in(choice.hidden, choice.shared_receives);
  fid_fabric* fabric = nullptr;
  check(fi_fabric(choice.info->fabric_attr, &fabric, nullptr), "fi_fabric");
  fabric_.reset(fabric);
  domain_ = open_domain();
}

Fid<fid_domain> Domain::open_domain() const {
  fid_domain* domain = nullptr;
  check(fi_domain(fabric(), choice.info.get(), &domain, nullptr), "fi_domain");
  return Fid<fid_domain>(domain);
}

fid_domain* Domain::for_reads() {
  if (!choice.over_tcp) return for_messages();
  if (!read_domain_) {
    read_domain_ = open_domain();
    try {
      for (Region& region : regions_) {
        region.handle = register_in(read_domain_.get(), region.range, region.access, region.remote.key);
      }
    } catch (...) {
      retire_reads();
      throw;
    }
  }
  return read_domain_.get();
}

void Domain::retire_reads() noexcept {
  if (!read_domain_) return;
  for (Region& region : regions_) region.handle.reset();
  read_domain_.reset();
}

void Domain::check(long result, const char* call) const {
  if (result >= 0) return;
  const int error = static_cast<int>(-result);
  refuse(error, "{} of provider {} on {}: {}", call, choice.provider, choice.info->domain_attr->name,
         fi_strerror(error));
}

Fid<fid_mr> Domain::register_in(fid_domain* domain, MemoryRange range, std::uint64_t access,
                                std::uint64_t key) const {
  fid_mr* region = nullptr;
  check(fi_mr_reg(domain, reinterpret_cast<void*>(range.start), range.size, access, 0, key, 0, &region,
                  nullptr),
        "fi_mr_reg");
  return Fid<fid_mr>(region);
}

Fid<fid_mr> Domain::register_buffer(MemoryRange range) {
  return register_in(for_messages(), range, FI_SEND | FI_RECV, ++last_local_key_);
}

std::unique_ptr<Registration> Domain::enroll(MemoryRange range, Access access, Purpose /*purpose*/) noexcept {
  try {
    auto region = std::make_unique<Region>(*this);
    region->range = range;
    if (!access.remote_read && !choice.demands(FI_MR_LOCAL)) return region;

    const std::lock_guard guard(mutex);
    const std::uint64_t rights =
        (access.local_write ? FI_READ : FI_SEND) | (access.remote_read ? FI_REMOTE_READ : 0);
    const bool secret = access.remote_read && !choice.demands(FI_MR_PROV_KEY);
    region->handle = register_in(for_reads(), range, rights, secret ? random_id() : ++last_local_key_);
    region->remote = {choice.demands(FI_MR_VIRT_ADDR) ? range.start : 0, fi_mr_key(region->handle.get())};
    region->access = rights;
    regions_.push_back(*region);
    if (access.remote_read) ++exposed_;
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
