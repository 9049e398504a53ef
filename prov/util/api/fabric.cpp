// fi_fabric(3) and fi_domain(3).
#include "api/objects.hpp"
#include "base/identity.hpp"
#include "info/hints.hpp"
#include "info/negotiation.hpp"
#include "info/offer.hpp"

namespace weft::api {
namespace {

int trywait(fid_fabric* /*fabric*/, fid** objects, int count) noexcept {
  return guarded([&] {
    for (int i = 0; i < count; ++i) {
      fid* const object = &required((&required(objects, "fids"))[i], "a fid");
      const bool idle = object->ops == &cq_object_ops     ? may_sleep(from<Cq>(object))
                        : object->ops == &cntr_object_ops ? may_sleep(from<Cntr>(object))
                                                          : may_sleep(event_queue(object));
      if (!idle) return -FI_EAGAIN;
    }
    return 0;
  });
}

int bind_to_domain(fid* object, fid* other, std::uint64_t flags) noexcept {
  return guarded([&] {
    Domain& domain = from<Domain>(object);
    require_flags(flags, FI_REG_MR);
    if (domain.events) refuse(FI_EINVAL, "the domain has an event queue already");
    domain.events.emplace(event_queue(other));
    domain.reports_registrations = (flags & FI_REG_MR) != 0;
  });
}

int control_domain(fid* /*object*/, int command, void* argument) noexcept {
  return guarded([&] {
    if (command == FI_UNMAP_KEY) return;
    if (command != FI_MAP_RAW_MR) refuse(FI_ENOSYS, "a domain has no control command {}", command);
    const auto& raw = required(static_cast<struct fi_mr_map_raw*>(argument), "the argument");
    if (raw.key_size != offer::kKeySize)
      refuse(FI_EINVAL, "a raw key has {} bytes, not {}", offer::kKeySize, raw.key_size);
    std::memcpy(&required(raw.key, "key"), &required(raw.raw_key, "raw_key"), offer::kKeySize);
  });
}

constinit fi_ops fabric_object_ops = object_ops<Fabric>();
constinit fi_ops_fabric fabric_ops{.size = sizeof(fi_ops_fabric),
                                   .domain = open_domain,
                                   .passive_ep = kUnsupported,
                                   .eq_open = open_eq,
                                   .wait_open = kUnsupported,
                                   .trywait = trywait};

constinit fi_ops domain_object_ops = object_ops<Domain>(bind_to_domain, control_domain);
constinit fi_ops_domain domain_ops{.size = sizeof(fi_ops_domain),
                                   .av_open = open_av,
                                   .cq_open = open_cq,
                                   .endpoint = open_endpoint,
                                   .scalable_ep = kUnsupported,
                                   .cntr_open = open_cntr,
                                   .poll_open = kUnsupported,
                                   .stx_ctx = kUnsupported,
                                   .srx_ctx = kUnsupported,
                                   .query_atomic = query_atomic,
                                   .query_collective = kUnsupported};

}  // namespace

int open_fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) noexcept {
  return guarded([&] {
    const char* const name = required(attributes, "attr").name;
    if (name != nullptr && std::string_view(name) != identity.provider.name)
      refuse(FI_ENODATA, "there is no fabric named '{}'", name);
    required(result, "fabric");
    *result = new Fabric;
    **result = {{FI_CLASS_FABRIC, context, &fabric_object_ops}, &fabric_ops, attributes->api_version};
  });
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) noexcept {
  return guarded([&] {
    required(result, "domain");
    const fi_domain_attr& attributes = required(required(info, "info").domain_attr, "domain_attr");
    check_info(fabric->api_version, *info);
    auto domain = std::make_unique<Domain>(static_cast<Fabric&>(*fabric));
    static_cast<fid_domain&>(*domain) = {
        {FI_CLASS_DOMAIN, context, &domain_object_ops}, &domain_ops, &mr_ops};
    domain->auto_progress = wants_auto_progress(*info);
    domain->shared = number_in(attributes.threading) != FI_THREAD_DOMAIN || domain->auto_progress;
    domain->mr_mode = attributes.mr_mode == FI_MR_BASIC ? offer::kRegistrationModes : attributes.mr_mode;
    *result = domain.release();
  });
}

}  // namespace weft::api
