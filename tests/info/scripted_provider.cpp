// The provider "scripted": a local link and two network links whose surveys say what a setting tells them.
#include <rdma/fabric.h>

#include "fi/provider.hpp"

namespace weft {
namespace {

constexpr Setting kNear{"near", "absent, down or usable"};
constexpr Setting kFast{"fast", "absent, down or usable"};
constexpr Setting kSlow{"slow", "absent, down, usable, or layered to call fi_getinfo"};

template <const Setting& kState>
LinkSurvey survey() {
  const std::string state = kState.text().value_or("usable");
  const std::string device = std::string(kState.name) + "0";
  if (state == "absent") return {.state = LinkSurvey::State::absent, .cause = "no such device"};
  if (state == "down") return {.state = LinkSurvey::State::down, .cause = device + " port 1 is down"};
  if (state == "layered") {
    fi_info* below = nullptr;
    const int result = fi_getinfo(fi_version(), nullptr, nullptr, 0, nullptr, &below);
    fi_freeinfo(below);
    if (result != -FI_ENODATA) throw Error(FI_EOTHER, "the provider answered its own link");
  }
  LinkSurvey usable{.state = LinkSurvey::State::usable, .device = device, .network_type = "InfiniBand"};
  if (&kState == &kFast) usable.pci = {.domain = 0x1234, .bus = 0x81, .device = 2, .function = 1};
  usable.mtu = 4096;
  usable.bits_per_second = 100'000'000'000;
  return usable;
}

std::unique_ptr<Link> open_link(const LinkContext&) { throw Error(FI_ENOSYS, "scripted links only survey"); }

template <const Setting& kState, std::uint8_t kCode, Reach kReach>
constexpr LinkType kLink{kState.name, kCode, kReach, {&kState, 1}, survey<kState>, open_link};

constexpr const LinkType* kLinks[] = {&kLink<kNear, 200, Reach::local>, &kLink<kFast, 201, Reach::network>,
                                      &kLink<kSlow, 202, Reach::network>};

}  // namespace
}  // namespace weft

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  return weft::make_provider("scripted", weft::kLinks);
}
