// fi_atomic(3).
#include "api/remote.hpp"
#include "info/hints.hpp"
#include "proto/atomic_math.hpp"
#include "proto/short_request.hpp"

namespace weft::api {
namespace {

using Flags = std::uint64_t;
using Word = std::uint64_t;

struct Vector {
  const fi_ioc* pieces = nullptr;
  std::size_t count = 0;
};

struct Call {
  AtomicCall kind;
  Vector compare;
  Vector result;
  bool inject = false;
};

void append_elements(Pieces& buffer, Vector vector, std::size_t element) {
  for (const fi_ioc& piece : checked_array(vector.pieces, vector.count)) {
    if (piece.count > limits::kAtomicBytes || buffer.size() + piece.count * element > limits::kAtomicBytes) {
      refuse(FI_EMSGSIZE, "an atomic operation takes at most {} elements of this type",
             limits::kAtomicBytes / element);
    }
    append_checked(buffer, piece.addr, piece.count * element);
  }
}

/// A call with a valid operation.
struct Request {
  const fi_msg_atomic& message;
  const Call& call;
  Flags flags;
  std::size_t element;
  std::size_t inputs;

  [[nodiscard]] bool fetches() const noexcept { return call.kind != AtomicCall::base; }
  [[nodiscard]] Order order() const noexcept { return {message.addr, message.context, flags, message.data}; }
};

[[gnu::noinline]] ssize_t perform_on_pieces(Engine& engine, const Request& request) {
  const auto& [message, call, flags, element, inputs] = request;
  AtomicBuffers buffers;
  if (inputs != 0) append_elements(buffers.operand, {message.msg_iov, message.iov_count}, element);
  append_elements(buffers.compare, call.compare, element);
  append_elements(buffers.result, call.result, element);
  const std::size_t size = inputs != 0 ? buffers.operand.size() : buffers.result.size();
  if ((inputs == 2 && buffers.compare.size() != size) ||
      (request.fetches() && buffers.result.size() < size)) {
    refuse(FI_EINVAL, "the compare and result vectors must hold the operation's {} elements", size / element);
  }
  require_injectable(flags, buffers.operand.size());

  const RemotePieces remote = checked_remote(
      message.rma_iov, message.rma_iov_count, size,
      [&](const fi_rma_ioc& piece) { return std::min(piece.count, limits::kAtomicBytes) * request.element; });
  return start_atomic(engine, request.order(), message.datatype, message.op, size, buffers, remote);
}

/// The buffer of a vector that is exactly one element, or else null.
std::byte* sole_element(Vector vector) noexcept {
  return is_single(vector.pieces, vector.count) && vector.pieces->count == 1
             ? static_cast<std::byte*>(vector.pieces->addr)
             : nullptr;
}

[[gnu::always_inline]] inline bool perform_at_once(Engine& engine, const Request& request) {
  const auto& [message, call, flags, element, inputs] = request;
  const std::byte* operands = sole_element({message.msg_iov, message.iov_count});
  const std::byte* const compare = sole_element(call.compare);
  std::byte* const result = sole_element(call.result);
  if ((inputs != 0 && operands == nullptr) || (inputs == 2 && compare == nullptr) ||
      (request.fetches() && result == nullptr) || !is_single(message.rma_iov, message.rma_iov_count) ||
      message.rma_iov->count == 0) {
    return false;
  }
  if (inputs == 2) {
    copy_short(engine.scratch.data(), operands, element);
    copy_short(engine.scratch.data() + element, compare, element);
    operands = engine.scratch.data();
  }
  return request_at_once(engine, request.order(), wire::Kind::atomic,
                         wire::Lead::atomic_flags(message.datatype, message.op, request.fetches()),
                         {message.rma_iov->addr, element, message.rma_iov->key}, {operands, inputs * element},
                         result);
}

ssize_t perform(fid_ep* ep, const fi_msg_atomic* given, Flags given_flags, const Call& call) noexcept {
  return on_engine(
      ep, [&](Engine & engine) __attribute__((always_inline)) {
        const fi_msg_atomic& message = required(given, "msg");
        const unsigned datatype = number_in(message.datatype);
        const unsigned op = number_in(message.op);
        if (!atomic_valid(datatype, op, call.kind))
          refuse(FI_EOPNOTSUPP, "this call has no operation {} on datatype {}", op, datatype);
        const Flags flags = remote_flags(engine, given_flags, call.inject) | FI_ATOMIC |
                            (call.kind != AtomicCall::base ? FI_READ : FI_WRITE);
        const Request request{message, call, flags, atomic_element_size(datatype), atomic_inputs(op)};
        return perform_at_once(engine, request) ? 0 : perform_on_pieces(engine, request);
      });
}

/// The arguments that the calls without a message struct end with.
struct Tail {
  fi_addr_t peer;
  Word address;
  Word key;
  fi_datatype datatype;
  fi_op op;
  void* context;
};

ssize_t perform_on_vectors(fid_ep* ep, Vector operand, const Tail& tail, const Call& call) noexcept {
  const fi_rma_ioc remote{tail.address, SIZE_MAX, tail.key};
  const fi_msg_atomic message{operand.pieces, nullptr, operand.count, tail.peer, &remote, 1,
                              tail.datatype,  tail.op, tail.context};
  return perform(ep, &message, call.inject ? 0 : ep_of(ep).transmit_flags, call);
}

ssize_t perform_on_buffers(fid_ep* ep, AtomicCall kind, std::size_t count, const void* operand,
                           const void* compare, void* result, const Tail& tail,
                           bool inject = false) noexcept {
  const std::array<fi_ioc, 3> pieces{
      {{const_cast<void*>(operand), count}, {const_cast<void*>(compare), count}, {result, count}}};
  const Vector compares{&pieces[1], kind == AtomicCall::compare ? 1U : 0U};
  const Vector results{&pieces[2], kind != AtomicCall::base ? 1U : 0U};
  return perform_on_vectors(ep, {pieces.data(), 1}, tail, {kind, compares, results, inject});
}

/// Callers ask about every pair at start-up, so a "no" is not logged.
int describe(unsigned datatype, unsigned op, AtomicCall call, fi_atomic_attr& attributes) noexcept {
  if (!atomic_valid(datatype, op, call)) return -FI_EOPNOTSUPP;
  attributes = {limits::kAtomicBytes / atomic_element_size(datatype), atomic_element_size(datatype)};
  return 0;
}

template <AtomicCall kCall>
int valid(fid_ep* /*ep*/, fi_datatype datatype, fi_op op, std::size_t* count) noexcept {
  fi_atomic_attr attributes{};
  const int result = describe(number_in(datatype), number_in(op), kCall, attributes);
  if (result == 0 && count != nullptr) *count = attributes.count;
  return result;
}

}  // namespace

int query_atomic(fid_domain* /*domain*/, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                 Flags flags) noexcept {
  return guarded([&] {
    if ((flags & FI_TAGGED) != 0) return -FI_EOPNOTSUPP;
    require_flags(flags, flags == FI_FETCH_ATOMIC ? FI_FETCH_ATOMIC : FI_COMPARE_ATOMIC);
    const AtomicCall call = flags == 0                 ? AtomicCall::base
                            : flags == FI_FETCH_ATOMIC ? AtomicCall::fetch
                                                       : AtomicCall::compare;
    fi_atomic_attr unwanted{};
    return describe(number_in(datatype), number_in(op), call, attributes != nullptr ? *attributes : unwanted);
  });
}

constinit fi_ops_atomic atomic_ops{
    .size = sizeof(fi_ops_atomic),
    .write =
        [](fid_ep* ep, const void* operand, std::size_t count, void*, auto... tail) {
          return perform_on_buffers(ep, AtomicCall::base, count, operand, nullptr, nullptr, {tail...});
        },
    .writev =
        [](fid_ep* ep, const fi_ioc* operand, void**, std::size_t count, auto... tail) {
          return perform_on_vectors(ep, {operand, count}, {tail...}, {AtomicCall::base});
        },
    .writemsg = [](fid_ep* ep, const fi_msg_atomic* message,
                   Flags flags) { return perform(ep, message, flags, {AtomicCall::base}); },
    .inject =
        [](fid_ep* ep, const void* operand, std::size_t count, auto... tail) {
          return perform_on_buffers(ep, AtomicCall::base, count, operand, nullptr, nullptr,
                                    {tail..., nullptr}, true);
        },
    .readwrite =
        [](fid_ep* ep, const void* operand, std::size_t count, void*, void* result, void*, auto... tail) {
          return perform_on_buffers(ep, AtomicCall::fetch, count, operand, nullptr, result, {tail...});
        },
    .readwritev =
        [](fid_ep* ep, const fi_ioc* operand, void**, std::size_t count, fi_ioc* result, void**,
           std::size_t results, auto... tail) {
          return perform_on_vectors(ep, {operand, count}, {tail...},
                                    {AtomicCall::fetch, {}, {result, results}});
        },
    .readwritemsg =
        [](fid_ep* ep, const fi_msg_atomic* message, fi_ioc* result, void**, std::size_t results,
           Flags flags) {
          return perform(ep, message, flags, {AtomicCall::fetch, {}, {result, results}});
        },
    .compwrite =
        [](fid_ep* ep, const void* operand, std::size_t count, void*, const void* compare, void*,
           void* result, void*, auto... tail) {
          return perform_on_buffers(ep, AtomicCall::compare, count, operand, compare, result, {tail...});
        },
    .compwritev =
        [](fid_ep* ep, const fi_ioc* operand, void**, std::size_t count, const fi_ioc* compare, void**,
           std::size_t compares, fi_ioc* result, void**, std::size_t results, auto... tail) {
          return perform_on_vectors(ep, {operand, count}, {tail...},
                                    {AtomicCall::compare, {compare, compares}, {result, results}});
        },
    .compwritemsg =
        [](fid_ep* ep, const fi_msg_atomic* message, const fi_ioc* compare, void**, std::size_t compares,
           fi_ioc* result, void**, std::size_t results, Flags flags) {
          return perform(ep, message, flags, {AtomicCall::compare, {compare, compares}, {result, results}});
        },
    .writevalid = valid<AtomicCall::base>,
    .readwritevalid = valid<AtomicCall::fetch>,
    .compwritevalid = valid<AtomicCall::compare>};

}  // namespace weft::api
