// fi_endpoint(3) and fi_cm(3).
#include "api/ep.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include "endpoint/statistics.hpp"
#include "fi/weft_ext.h"
#include "info/negotiation.hpp"
#include "proto/receive.hpp"

namespace weft::api {
namespace {

/// Options that only libfabric 2's headers name.
enum LaterOption { kMaxMsgSize = 12, kMaxAtomicSize = 15, kInjectMsgSize = 16, kInjectAtomicSize = 19 };

int bind_to_ep(fid* object, fid* other, std::uint64_t flags) noexcept {
  return guarded([&] {
    Ep& ep = from<Ep>(object);
    if (!ep.owned) refuse(FI_EINVAL, "nothing binds to an alias");
    // The use is noted first, so that even a binding that runs out of memory half way is safe.
    const auto bind_using = [&](Object& used, auto binding) {
      ep.used.emplace_back(used);
      try {
        binding();
      } catch (const Error&) {
        ep.used.pop_back();
        throw;
      }
    };
    const std::size_t kind = required(other, "bfid").fclass;
    if (kind == FI_CLASS_AV) {
      Av& av = sibling<Av>(other, av_object_ops, *ep.domain);
      bind_using(av, [&] { ep.endpoint->bind(av.addresses); });
    } else if (kind == FI_CLASS_CQ) {
      Cq& cq = sibling<Cq>(other, cq_object_ops, *ep.domain);
      bind_using(cq, [&] { ep.endpoint->bind(cq.queue, flags); });
    } else if (kind == FI_CLASS_CNTR) {
      Cntr& cntr = sibling<Cntr>(other, cntr_object_ops, *ep.domain);
      bind_using(cntr, [&] { ep.endpoint->bind(cntr.counter, flags); });
    } else {
      ep.used.emplace_back(event_queue(other));  // an RDM endpoint has no events
    }
  });
}

/// Whether `flags` name the transmit side. They must name exactly one.
bool names_transmit_side(std::uint64_t flags) {
  if (((flags & FI_TRANSMIT) != 0) == ((flags & FI_RECV) != 0))
    refuse(FI_EINVAL, "the flags must hold FI_TRANSMIT or FI_RECV, and not both");
  return (flags & FI_TRANSMIT) != 0;
}

void set_default_flags(Ep& ep, std::uint64_t flags) {
  const bool transmit = names_transmit_side(flags);
  flags &= ~(FI_TRANSMIT | FI_RECV);
  require_flags(flags, transmit ? offer::kTransmitFlags : offer::kReceiveFlags);
  (transmit ? ep.transmit_flags : ep.receive_flags) = flags;
}

void make_alias(Ep& original, const struct fi_alias& request) {
  auto alias = std::make_unique<Ep>(*original.domain);
  static_cast<fid_ep&>(*alias) = static_cast<const fid_ep&>(original);
  alias->endpoint = original.endpoint;
  alias->transmit_flags = original.transmit_flags;
  alias->receive_flags = original.receive_flags;
  set_default_flags(*alias, request.flags);
  alias->used.emplace_back(original);
  fid*& result = required(request.fid, "alias_fid");
  result = &alias.release()->fid;
}

int control_ep(fid* object, int command, void* argument) noexcept {
  return guarded([&] {
    Ep& ep = from<Ep>(object);
    if (command == FI_ENABLE) {
      ep.endpoint->enable();
      ep.domain->endpoints.add(*ep.endpoint);
    } else if (command == FI_GETOPSFLAG) {
      std::uint64_t& flags = required(static_cast<std::uint64_t*>(argument), "the argument");
      flags = names_transmit_side(flags) ? ep.transmit_flags : ep.receive_flags;
    } else if (command == FI_SETOPSFLAG) {
      set_default_flags(ep, required(static_cast<std::uint64_t*>(argument), "the argument"));
    } else if (command == FI_ALIAS) {
      make_alias(ep, required(static_cast<struct fi_alias*>(argument), "the argument"));
    } else {
      refuse(FI_ENOSYS, "an endpoint has no control command {}", command);
    }
  });
}

int get_statistic(fid_ep* handle, const char* name, std::uint64_t* value) noexcept {
  return guarded([&] {
    const std::string_view wanted = &required(name, "name");
    const auto figure =
        ep_of(handle).endpoint->control([&](Engine& engine) { return statistic(engine, wanted); });
    if (figure) required(value, "value") = *figure;
    return figure ? 0 : -FI_ENOENT;
  });
}

int open_extension(fid* /*object*/, const char* name, std::uint64_t /*flags*/, void** ops,
                   void* /*context*/) noexcept {
  static constinit fi_weft_ops_stats statistics_ops{sizeof(fi_weft_ops_stats), get_statistic};
  return guarded([&] {
    if (std::string_view(&required(name, "name")) != FI_WEFT_STATS_OPS)
      refuse(FI_ENOSYS, "there is no extension named '{}'", name);
    required(ops, "ops") = &statistics_ops;
  });
}

ssize_t cancel(fid* object, void* context) noexcept {
  return on_engine(&from<Ep>(object), [&](Engine& engine) {
    if (context != nullptr && !cancel_receive(engine, context)) cancel_operation(engine, context);
    return 0;
  });
}

std::size_t option(Ep& ep, int level, int name) {
  if (level == FI_OPT_ENDPOINT) {
    if (name == FI_OPT_MIN_MULTI_RECV)
      return ep.endpoint->control([](Engine& engine) { return engine.options.least_multi_receive; });
    if (name >= kMaxMsgSize && name < kMaxAtomicSize) return limits::kMessageSize;
    if (name == kMaxAtomicSize) return limits::kAtomicBytes;
    if (name >= kInjectMsgSize && name <= kInjectAtomicSize) return limits::kInjectSize;
  }
  refuse(FI_ENOPROTOOPT, "there is no option {} at level {}", name, level);
}

int get_option(fid* object, int level, int name, void* value, std::size_t* size) noexcept {
  return guarded([&] {
    const std::size_t number = option(from<Ep>(object), level, name);
    if (std::exchange(required(size, "optlen"), sizeof number) < sizeof number) return -FI_ETOOSMALL;
    std::memcpy(&required(static_cast<std::byte*>(value), "optval"), &number, sizeof number);
    return 0;
  });
}

int set_option(fid* object, int level, int name, const void* value, std::size_t size) noexcept {
  return guarded([&] {
    Ep& ep = from<Ep>(object);
    const std::size_t present = option(ep, level, name);
    std::size_t number = 0;
    if (size != sizeof number) refuse(FI_EINVAL, "option {} is a size_t, not {} bytes", name, size);
    std::memcpy(&number, &required(static_cast<const std::byte*>(value), "optval"), sizeof number);
    if (name == FI_OPT_MIN_MULTI_RECV) {
      ep.endpoint->control([&](Engine& engine) { engine.options.least_multi_receive = number; });
    } else if (number >
               present) {  // the others are limits, and a caller's promise to stay lower gains us nothing
      refuse(FI_EINVAL, "option {} can be at most {}", name, present);
    }
  });
}

ssize_t receives_left(fid_ep* handle) noexcept {
  return on_engine(handle, [](Engine& engine) {
    return static_cast<ssize_t>(limits::kPostedReceives -
                                std::min(engine.receives.open, limits::kPostedReceives));
  });
}

ssize_t transmits_left(fid_ep* handle) noexcept {
  return on_engine(
      handle, [](Engine& engine) { return static_cast<ssize_t>(limits::kTransmitDepth - engine.backlog); });
}

int get_name(fid* object, void* buffer, std::size_t* size) noexcept {
  return guarded([&] {
    const std::size_t room =
        std::min(std::exchange(required(size, "addrlen"), sizeof(Address)), sizeof(Address));
    if (room != 0 && buffer != nullptr) std::memcpy(buffer, &from<Ep>(object).endpoint->address(), room);
    return room < sizeof(Address) || buffer == nullptr ? -FI_ETOOSMALL : 0;
  });
}

constinit fi_ops ep_object_ops = object_ops<Ep>(bind_to_ep, control_ep, open_extension);
constinit fi_ops_ep ep_ops{sizeof(fi_ops_ep), cancel,       get_option,    set_option,
                           kUnsupported,      kUnsupported, receives_left, transmits_left};
constinit fi_ops_cm cm_ops{sizeof(fi_ops_cm), kUnsupported, get_name,     kUnsupported, kUnsupported,
                           kUnsupported,      kUnsupported, kUnsupported, kUnsupported, kUnsupported};
constinit fi_ops_collective collective_ops{sizeof(fi_ops_collective),
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported,
                                           kUnsupported};

}  // namespace

Ep::~Ep() {
  if (owned) domain->endpoints.remove(*owned);
}

int open_endpoint(fid_domain* handle, fi_info* info, fid_ep** result, void* context) noexcept {
  return guarded([&] {
    Domain& domain = *static_cast<Domain*>(handle);
    required(result, "ep");
    check_info(domain.fabric->api_version, required(info, "info"));

    auto ep = std::make_unique<Ep>(domain);
    static_cast<fid_ep&>(*ep) = {{FI_CLASS_EP, context, &ep_object_ops},
                                 &ep_ops,
                                 &cm_ops,
                                 &message_ops,
                                 &rma_ops,
                                 &tagged_ops,
                                 &atomic_ops,
                                 &collective_ops};
    ep->transmit_flags = info->tx_attr != nullptr ? info->tx_attr->op_flags & offer::kTransmitFlags : 0;
    ep->receive_flags = info->rx_attr != nullptr ? info->rx_attr->op_flags & offer::kReceiveFlags : 0;
    ep->owned = std::make_unique<Endpoint>(
        domain.regions, EndpointOptions{offer::caps_for(info->caps), domain.shared, domain.auto_progress});
    ep->endpoint = ep->owned.get();
    *result = ep.release();
  });
}

}  // namespace weft::api
