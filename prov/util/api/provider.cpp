#include "fi/provider.hpp"

#include "api/objects.hpp"
#include "base/identity.hpp"
#include "base/settings.hpp"
#include "base/stand_in.hpp"
#include "info/negotiation.hpp"

namespace weft {
namespace {

int getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
            const fi_info* hints, fi_info** result) noexcept {
  if (StandIn::active()) return StandIn::getinfo(version, node, service, flags, hints, result);
  return api::guarded([&] {
    *result = negotiate(version, node, service, flags, hints);
    return *result != nullptr ? 0 : -FI_ENODATA;
  });
}

int fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) noexcept {
  return StandIn::active() ? StandIn::fabric(*attributes, result, context)
                           : api::open_fabric(attributes, result, context);
}

void define(std::span<const Setting> settings) {
  for (const Setting& setting : settings) {
    fi_param_define(&identity.provider, setting.name, FI_PARAM_STRING, "%s", setting.help);
  }
}

}  // namespace

fi_provider* make_provider(const char* name, std::span<const LinkType* const> links) noexcept {
  identity.links = links;
  // libfabric skips a provider that claims an older API than the caller asks for, so we claim the library's.
  identity.provider = {.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
                       .fi_version = fi_version(),
                       .name = name,
                       .getinfo = getinfo,
                       .fabric = fabric,
                       .cleanup = [] {}};
  define(settings::kAll);
  for (const LinkType* link : links) define(link->settings);
  return &identity.provider;
}

}  // namespace weft
