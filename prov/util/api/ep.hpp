#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "api/arguments.hpp"
#include "api/objects.hpp"
#include "endpoint/endpoint.hpp"
#include "info/offer.hpp"

namespace weft::api {

/// An endpoint, or an alias of one: the same endpoint with other default flags.
struct Ep : fid_ep, Object {
  using Fid = fid_ep;
  explicit Ep(Domain& owner) : fid_ep{}, domain(owner) {}
  Ep(const Ep&) = delete;
  ~Ep();

  Endpoint* endpoint = nullptr;
  std::uint64_t transmit_flags = 0;
  std::uint64_t receive_flags = 0;

  Use<Domain> domain;
  /// What is bound to it, or the endpoint that it is an alias of.
  std::vector<Use<Object>> used;
  /// Null in an alias. Last, so that it closes before what it uses is let go.
  std::unique_ptr<Endpoint> owned;
};

inline Ep& ep_of(fid_ep* handle) noexcept { return *static_cast<Ep*>(handle); }

/// Runs a data call on the endpoint's engine.
template <typename Call>
[[gnu::always_inline]] inline ssize_t on_engine(fid_ep* handle, Call call) noexcept {
  try {
    return ep_of(handle).endpoint->run(call);
  } catch (const std::exception&) {
    return report_exception();
  }
}

/// The flags of the fi_inject calls, which neither complete nor heed the endpoint's defaults.
inline constexpr std::uint64_t kInjectCall = FI_INJECT | kUnattended;
/// These say nothing that a call does not know, but callers pass them.
inline constexpr std::uint64_t kIdleFlags =
    FI_MORE | FI_SEND | FI_RECV | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE;

/// Checks the flags of a transmit call, and keeps those that mean something.
inline std::uint64_t checked_transmit_flags(std::uint64_t flags) {
  require_flags(flags, offer::kTransmitFlags | FI_REMOTE_CQ_DATA | FI_FENCE | kIdleFlags);
  return flags & ~kIdleFlags;
}

extern fi_ops_msg message_ops;
extern fi_ops_tagged tagged_ops;
extern fi_ops_rma rma_ops;
extern fi_ops_atomic atomic_ops;

}  // namespace weft::api
