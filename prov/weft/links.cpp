#include "links.hpp"

#include <array>

#include "core_link.hpp"
#include "shm_link.hpp"
#include "verbs_link.hpp"

namespace weft {

std::span<const LinkType* const> all_links() noexcept {
  static constexpr std::array kLinks{&shm::kLinkType, &verbs::kLinkType, &core::kLinkType};
  return kLinks;
}

}  // namespace weft
