// What completion queues, counters and event queues have in common.
#include <cstdio>

#include "api/objects.hpp"
#include "info/hints.hpp"

namespace weft::api {

WaitChoice::WaitChoice(const fi_wait_obj& asked) {
  const std::uint32_t kind = number_in(asked);
  if (kind != FI_WAIT_NONE && kind != FI_WAIT_UNSPEC && kind != FI_WAIT_FD && kind != FI_WAIT_YIELD) {
    refuse(FI_ENOSYS, "wait object {} is not supported: use FI_WAIT_NONE, _UNSPEC, _FD or _YIELD", kind);
  }
  kind_ = kind == FI_WAIT_UNSPEC ? FI_WAIT_FD : asked;
}

void WaitChoice::require_waitable() const {
  if (kind_ == FI_WAIT_NONE) refuse(FI_EINVAL, "this object was opened with FI_WAIT_NONE");
}

void WaitChoice::control(Waitable& waitable, int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    required(static_cast<fi_wait_obj*>(argument), "the argument") = kind_;
  } else if (command != FI_GETWAIT) {
    refuse(FI_ENOSYS, "this object has no control command {}", command);
  } else if (kind_ != FI_WAIT_FD) {
    refuse(FI_ENODATA, "this object was opened without a wait descriptor");
  } else {
    required(static_cast<int*>(argument), "the argument") = waitable.descriptor();
  }
}

const char* copy_text(const char* text, char* buffer, std::size_t size) noexcept {
  if (buffer == nullptr || size == 0) return text;
  std::snprintf(buffer, size, "%s", text);
  return buffer;
}

}  // namespace weft::api
