#include "base/stand_in.hpp"

#include <cstdlib>
#include <utility>

namespace weft {
namespace {

constinit thread_local const char* hidden_provider = nullptr;

fi_fabric_attr renamed(fi_fabric_attr attributes) noexcept {
  attributes.prov_name = const_cast<char*>(hidden_provider);
  return attributes;
}

}  // namespace

StandIn::StandIn(const std::string& hidden) noexcept
    : outer_(std::exchange(hidden_provider, hidden.empty() ? nullptr : hidden.c_str())) {}

StandIn::~StandIn() { hidden_provider = outer_; }

bool StandIn::active() noexcept { return hidden_provider != nullptr; }

int StandIn::getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                     const fi_info* hints, fi_info** found) noexcept {
  if (hints == nullptr || hints->fabric_attr == nullptr) return -FI_ENODATA;
  fi_fabric_attr attributes = renamed(*hints->fabric_attr);
  fi_info forwarded = *hints;
  forwarded.fabric_attr = &attributes;
  const int result = fi_getinfo(version, node, service, flags | kHiddenToo, &forwarded, found);
  // libfabric writes our name here, and takes a name that is there already for a further layer.
  for (fi_info* info = result == 0 ? *found : nullptr; info != nullptr; info = info->next) {
    std::free(std::exchange(info->fabric_attr->prov_name, nullptr));
  }
  return result;
}

int StandIn::fabric(const fi_fabric_attr& attributes, fid_fabric** opened, void* context) noexcept {
  fi_fabric_attr forwarded = renamed(attributes);
  return fi_fabric(&forwarded, opened, context);
}

}  // namespace weft
