// The provider's fabric and domain, and registration in it.
#pragma once

#include <rdma/fi_domain.h>

#include <memory>
#include <mutex>

#include "choice.hpp"

namespace weft::core {

struct CloseFid {
  template <typename Object>
  void operator()(Object* object) const noexcept {
    fi_close(&object->fid);
  }
};
template <typename Object>
using Fid = std::unique_ptr<Object, CloseFid>;

class Domain final : public Registrar {
 public:
  explicit Domain(Choice chosen);

  std::unique_ptr<Registration> enroll(MemoryRange range, Access access, Purpose purpose) noexcept override;
  [[nodiscard]] bool pins_pages() const noexcept override;

  /// What the provider wants with a local buffer that `registration`, one of ours, covers.
  static void* descriptor_of(const Registration* registration) noexcept;

  /// Throws an Error that names the provider if `result` of `call` is negative.
  void check(long result, const char* call) const;

  // The rest needs `mutex`.

  /// `access` is FI_SEND, FI_REMOTE_READ and the like.
  Fid<fid_mr> register_range(MemoryRange range, std::uint64_t access);
  /// Whether any memory can be read by peers.
  [[nodiscard]] bool exposes() const noexcept { return exposed_ != 0; }
  /// Whether the provider's software may be sending from the application's memory.
  [[nodiscard]] bool serves_reads() const noexcept { return exposes() && !choice.on_adapter; }

  [[nodiscard]] fid_fabric* fabric() const noexcept { return fabric_.get(); }
  [[nodiscard]] fid_domain* get() const noexcept { return domain_.get(); }

  const Choice choice;
  /// Guards the provider and all of the link's state. It is taken after the control lock, and is never held
  /// during a call to the framework.
  std::mutex mutex;

 private:
  struct Region;

  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  std::size_t exposed_ = 0;
  std::uint64_t last_local_key_ = 0;
};

}  // namespace weft::core
