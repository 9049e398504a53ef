#include "base/stand_in.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace weft {
namespace {

constinit thread_local const StandIn* current = nullptr;

fi_fabric_attr renamed(fi_fabric_attr attributes, const char* name) noexcept {
  attributes.prov_name = const_cast<char*>(name);
  return attributes;
}

}  // namespace

StandIn::StandIn(const std::string& hidden, std::size_t shared_receives) noexcept
    : hidden_(hidden.c_str()),
      shared_receives_(shared_receives),
      outer_(std::exchange(current, hidden.empty() ? nullptr : this)) {}

StandIn::~StandIn() { current = outer_; }

bool StandIn::active() noexcept { return current != nullptr; }

int StandIn::getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                     const fi_info* hints, fi_info** found) noexcept {
  if (hints == nullptr || hints->fabric_attr == nullptr) return -FI_ENODATA;
  fi_fabric_attr attributes = renamed(*hints->fabric_attr, current->hidden_);
  fi_info forwarded = *hints;
  forwarded.fabric_attr = &attributes;
  fi_ep_attr endpoint{};
  fi_rx_attr receives{};
  if (current->shared_receives_ != 0 && hints->ep_attr != nullptr && hints->rx_attr != nullptr) {
    endpoint = *hints->ep_attr;
    endpoint.rx_ctx_cnt = FI_SHARED_CONTEXT;
    forwarded.ep_attr = &endpoint;
    receives = *hints->rx_attr;
    receives.size = std::max(receives.size, current->shared_receives_);
    forwarded.rx_attr = &receives;
  }
  const int result = fi_getinfo(version, node, service, flags | kHiddenToo, &forwarded, found);
  // libfabric writes our name here, and takes a name that is there already for a further layer.
  for (fi_info* info = result == 0 ? *found : nullptr; info != nullptr; info = info->next) {
    std::free(std::exchange(info->fabric_attr->prov_name, nullptr));
  }
  return result;
}

int StandIn::fabric(const fi_fabric_attr& attributes, fid_fabric** opened, void* context) noexcept {
  fi_fabric_attr forwarded = renamed(attributes, current->hidden_);
  return fi_fabric(&forwarded, opened, context);
}

}  // namespace weft
