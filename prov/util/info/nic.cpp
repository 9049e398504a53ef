#include "info/nic.hpp"

#include <cstdio>
#include <cstring>
#include <new>

namespace weft {
namespace {

/// Callers read all three attribute structs without checking for null.
class Nic : public fid_nic {
 public:
  explicit Nic(LinkSurvey survey) : fid_nic{}, survey_(std::move(survey)) {
    static constinit fi_ops operations{
        .size = sizeof(fi_ops), .close = close, .control = control, .tostr = append_text};
    fid = {.fclass = FI_CLASS_NIC, .ops = &operations};
    device_attr = &device_;
    bus_attr = &bus_;
    link_attr = &link_;

    device_.name = survey_.device.data();
    if (const auto& pci = survey_.pci) {
      bus_ = {.bus_type = FI_BUS_PCI, .attr = {.pci = {pci->domain, pci->bus, pci->device, pci->function}}};
    }
    link_ = {.mtu = survey_.mtu,
             .speed = survey_.bits_per_second,
             .state = FI_LINK_UP,
             .network_type = survey_.network_type.data()};
  }
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;

 private:
  static const Nic& of(const struct fid* handle) noexcept {
    return static_cast<const Nic&>(*reinterpret_cast<const fid_nic*>(handle));
  }

  static int close(struct fid* handle) noexcept {
    delete &of(handle);
    return 0;
  }

  static int control(struct fid* handle, int command, void* argument) noexcept {
    if (command != FI_DUP) return -FI_ENOSYS;
    if (argument == nullptr) return -FI_EINVAL;
    try {
      *static_cast<fid_nic**>(argument) = new Nic(of(handle).survey_);
      return 0;
    } catch (const std::bad_alloc&) {
      // fi_dupinfo now frees its half-made copy, whose pointer is still the original's.
      *static_cast<fid_nic**>(argument) = nullptr;
      return -FI_ENOMEM;
    }
  }

  /// fi_tostr passes the text that it has so far.
  static int append_text(const struct fid* handle, char* buffer, std::size_t size) noexcept {
    const auto append = [&](const char* pattern, auto... values) {
      const std::size_t used = strnlen(buffer, size);
      std::snprintf(buffer + used, size - used, pattern, values...);
    };
    const LinkSurvey& survey = of(handle).survey_;
    append("    nic:\n        name: %s\n        network_type: %s\n        mtu: %zu\n        speed: %zu\n",
           survey.device.c_str(), survey.network_type.c_str(), survey.mtu, survey.bits_per_second);
    if (const auto& pci = survey.pci) {
      append("        pci: %04x:%02x:%02x.%x\n", pci->domain, pci->bus, pci->device, pci->function);
    }
    return 0;
  }

  LinkSurvey survey_;
  fi_device_attr device_{};
  fi_bus_attr bus_{};
  fi_link_attr link_{};
};

}  // namespace

fid_nic* make_nic(const LinkSurvey& survey) { return new Nic(survey); }

}  // namespace weft
