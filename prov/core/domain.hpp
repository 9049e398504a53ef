// The provider's fabric and domains, and registration in them.
#pragma once

#include <rdma/fi_domain.h>

#include <boost/intrusive/list.hpp>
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

  /// For a message buffer.
  Fid<fid_mr> register_buffer(MemoryRange range);

  /// Holds what enroll() registers. Throws.
  ///
  /// When tcp closes an endpoint, connections that it has half accepted stay in the domain and point at freed
  /// memory, so that domain must never be driven again. Over TCP, reads therefore have a domain of their own.
  fid_domain* for_reads();
  /// To be called when the endpoint that used for_reads() has closed. Registrations keep their keys.
  void retire_reads() noexcept;

  /// Whether any memory can be read by peers.
  [[nodiscard]] bool exposes() const noexcept { return exposed_ != 0; }
  /// Whether the provider's software may be sending from the application's memory.
  [[nodiscard]] bool serves_reads() const noexcept { return exposes() && !choice.on_adapter; }

  [[nodiscard]] fid_fabric* fabric() const noexcept { return fabric_.get(); }
  [[nodiscard]] fid_domain* for_messages() const noexcept { return domain_.get(); }

  const Choice choice;
  /// Guards the provider and all of the link's state. It is taken after the control lock, and is never held
  /// during a call to the framework.
  std::mutex mutex;

 private:
  struct Region final : Registration, boost::intrusive::list_base_hook<> {
    explicit Region(Domain& owner) noexcept : domain(owner) {}
    ~Region() override;

    Domain& domain;
    /// FI_SEND, FI_REMOTE_READ and the like. Zero unless it is in `regions_`.
    std::uint64_t access = 0;
    /// Null if the provider needs no registration, and between retire_reads() and for_reads().
    Fid<fid_mr> handle;
  };

  [[nodiscard]] Fid<fid_domain> open_domain() const;
  Fid<fid_mr> register_in(fid_domain* domain, MemoryRange range, std::uint64_t access,
                          std::uint64_t key) const;

  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  Fid<fid_domain> read_domain_;
  /// Those that the provider must know.
  boost::intrusive::list<Region> regions_;
  std::size_t exposed_ = 0;
  std::uint64_t last_local_key_ = 0;
};

}  // namespace weft::core
