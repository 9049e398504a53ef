// The objects behind libfabric's handles, and the calls that open them.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>
#include <vector>

#include "api/boundary.hpp"
#include "base/spread_count.hpp"
#include "completion/completion_queue.hpp"
#include "completion/counter.hpp"
#include "completion/domain_endpoints.hpp"
#include "completion/event_queue.hpp"
#include "mr/region_table.hpp"
#include "peer/address_vector.hpp"

namespace weft::api {

struct Fabric : fid_fabric, Object {
  using Fid = fid_fabric;
};

/// The wait object that a queue or counter was opened with. All that we support are one descriptor
/// underneath.
class WaitChoice {
 public:
  explicit WaitChoice(const fi_wait_obj& asked);
  void require_waitable() const;
  /// FI_GETWAIT and FI_GETWAITOBJ.
  void control(Waitable& waitable, int command, void* argument) const;

 private:
  fi_wait_obj kind_;
};

struct Eq : fid_eq, Object {
  using Fid = fid_eq;
  Eq(Fabric& owner, const fi_eq_attr& attributes) : fid_eq{}, fabric(owner), wait(attributes.wait_obj) {}

  Use<Fabric> fabric;
  WaitChoice wait;
  EventQueue queue;
};

struct Domain : fid_domain, Object {
  using Fid = fid_domain;
  explicit Domain(Fabric& owner) : fid_domain{}, fabric(owner) {}

  void require_closable() const { Object::require_closable(open_regions.total()); }

  Use<Fabric> fabric;
  std::optional<Use<Eq>> events;
  /// Registrations are reported to `events`.
  bool reports_registrations = false;
  /// Whether its objects need locks.
  bool shared = true;
  bool auto_progress = false;
  /// In the bits of API 1.5 and later.
  int mr_mode = 0;
  RegionTable regions;
  DomainEndpoints endpoints;
  /// Apart from the other users, because threads may open a region for each transfer.
  SpreadCount open_regions;
};

struct Cq : fid_cq, Object {
  using Fid = fid_cq;
  Cq(Domain& owner, const fi_cq_attr& attributes)
      : fid_cq{}, domain(owner), queue(owner.shared), wait(attributes.wait_obj) {}

  Use<Domain> domain;
  CompletionQueue queue;
  WaitChoice wait;
  /// Calls of fi_cq_signal, and how many of them some waiter has seen.
  std::atomic<std::uint64_t> signals{0};
  std::atomic<std::uint64_t> signals_seen{0};
  /// What err_data points to for a caller that brings no buffer.
  std::string error_data;
  std::mutex error_data_mutex;
};

struct Cntr : fid_cntr, Object {
  using Fid = fid_cntr;
  Cntr(Domain& owner, const fi_cntr_attr& attributes)
      : fid_cntr{}, domain(owner), counter(owner.shared), wait(attributes.wait_obj) {}

  Use<Domain> domain;
  Counter counter;
  WaitChoice wait;
  /// Its values when it was last read: fi_trywait lets a caller sleep only if they still stand.
  std::atomic<std::uint64_t> successes_seen{0};
  std::atomic<std::uint64_t> errors_seen{0};
  /// Set once it is bound to a region, which any endpoint of the domain may write to.
  std::optional<DomainEndpoints::Follower> follower;
  std::mutex follower_mutex;
};

struct Av : fid_av, Object {
  using Fid = fid_av;
  explicit Av(Domain& owner) : fid_av{}, domain(owner) {}

  Use<Domain> domain;
  std::optional<Use<Eq>> events;
  bool reports_insertions = false;
  AddressVector addresses;
};

/// Checks that an object which is to be bound is ours, and of this domain.
template <typename Handle>
Handle& sibling(fid* object, const fi_ops& ops, const Domain& domain) {
  if (object->ops != &ops || &*from<Handle>(object).domain != &domain) {
    refuse(FI_EDOMAIN, "the object to bind belongs to another domain");
  }
  return from<Handle>(object);
}

extern fi_ops av_object_ops;
extern fi_ops cq_object_ops;
extern fi_ops cntr_object_ops;
extern fi_ops_mr mr_ops;

/// Checks that it is one of our event queues.
Eq& event_queue(fid* object);

int open_fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) noexcept;
int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) noexcept;
int open_eq(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** result, void* context) noexcept;
int open_av(fid_domain* domain, fi_av_attr* attributes, fid_av** result, void* context) noexcept;
int open_cq(fid_domain* domain, fi_cq_attr* attributes, fid_cq** result, void* context) noexcept;
int open_cntr(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** result, void* context) noexcept;
int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** result, void* context) noexcept;
int query_atomic(fid_domain* domain, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags) noexcept;

/// For fi_trywait: whether the caller may sleep on the object's descriptor.
bool may_sleep(Eq& eq);
bool may_sleep(Cq& cq);
bool may_sleep(Cntr& cntr);

/// Copies as much as fits and returns the buffer, or returns `text` if there is none.
const char* copy_text(const char* text, char* buffer, std::size_t size) noexcept;

}  // namespace weft::api
