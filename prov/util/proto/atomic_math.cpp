#include "proto/atomic_math.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <complex>
#include <cstring>
#include <limits>
#include <mutex>

#include "base/optional_lock.hpp"

namespace weft {
namespace {

template <typename T>
constexpr bool kIsInteger = std::numeric_limits<T>::is_integer;
template <typename T>
constexpr bool kIsOrdered = kIsInteger<T> || std::is_floating_point_v<T>;

constexpr unsigned bits(std::initializer_list<fi_op> ops) {
  unsigned all = 0;
  for (const fi_op op : ops) all |= 1U << op;
  return all;
}

template <typename T>
constexpr unsigned kOps = bits({FI_SUM, FI_PROD, FI_LOR, FI_LAND, FI_LXOR, FI_ATOMIC_READ, FI_ATOMIC_WRITE,
                                FI_CSWAP, FI_CSWAP_NE}) |
                          (kIsOrdered<T>
                               ? bits({FI_MIN, FI_MAX, FI_CSWAP_LE, FI_CSWAP_LT, FI_CSWAP_GE, FI_CSWAP_GT})
                               : 0) |
                          (kIsInteger<T> ? bits({FI_BOR, FI_BAND, FI_BXOR, FI_MSWAP}) : 0);

template <typename T>
T combine_integers(unsigned op, T old, T operand, T compare) {
  // Unsigned and at least as wide as int, so that overflow wraps.
  using Wide = std::make_unsigned_t<std::common_type_t<T, int>>;
  const Wide left = static_cast<std::make_unsigned_t<T>>(old);
  const Wide right = static_cast<std::make_unsigned_t<T>>(operand);
  const Wide mask = static_cast<std::make_unsigned_t<T>>(compare);
  switch (op) {
    case FI_SUM:
      return static_cast<T>(left + right);
    case FI_PROD:
      return static_cast<T>(left * right);
    case FI_BOR:
      return static_cast<T>(left | right);
    case FI_BAND:
      return static_cast<T>(left & right);
    case FI_BXOR:
      return static_cast<T>(left ^ right);
    default:
      return static_cast<T>((right & mask) | (left & ~mask));
  }
}

template <typename T>
T combine(unsigned op, T old, T operand, T compare) {
  if constexpr (kIsOrdered<T>) {
    switch (op) {
      case FI_MIN:
        return operand < old ? operand : old;
      case FI_MAX:
        return operand > old ? operand : old;
      case FI_CSWAP_LE:
        return compare <= old ? operand : old;
      case FI_CSWAP_LT:
        return compare < old ? operand : old;
      case FI_CSWAP_GE:
        return compare >= old ? operand : old;
      case FI_CSWAP_GT:
        return compare > old ? operand : old;
      default:
        break;
    }
  }
  const auto truth = [](bool value) { return value ? T(1) : T(0); };
  switch (op) {
    case FI_ATOMIC_READ:
      return old;
    case FI_ATOMIC_WRITE:
      return operand;
    case FI_LOR:
      return truth(old != T(0) || operand != T(0));
    case FI_LAND:
      return truth(old != T(0) && operand != T(0));
    case FI_LXOR:
      return truth((old != T(0)) != (operand != T(0)));
    case FI_CSWAP:
      return compare == old ? operand : old;
    case FI_CSWAP_NE:
      return compare != old ? operand : old;
    default:
      break;
  }
  if constexpr (kIsInteger<T>) {
    return combine_integers(op, old, operand, compare);
  } else {
    return op == FI_SUM ? old + operand : old * operand;
  }
}

template <typename T>
T load(const std::byte* array, std::size_t offset) {
  T value{};
  if (array != nullptr) std::memcpy(&value, array + offset, sizeof value);
  return value;
}

/// For elements that are too wide or misaligned for the CPU. One element always has the same lock.
OptionalLock& lock_for(const std::byte* element) {
  struct alignas(64) Stripe {
    OptionalLock lock;
  };
  static constinit std::array<Stripe, 64> stripes;
  return stripes[reinterpret_cast<std::uintptr_t>(element) / 64 % stripes.size()].lock;
}

template <typename T>
T update(unsigned op, std::byte* element, T operand, T compare) {
  if constexpr (sizeof(T) <= sizeof(std::uint64_t)) {
    if (reinterpret_cast<std::uintptr_t>(element) % sizeof(T) == 0) {
      // As an integer, because Clang would call libatomic for a complex number.
      using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t,
                                      std::conditional_t<sizeof(T) == 4, std::uint32_t, T>>;
      const std::atomic_ref<Bits> target(*reinterpret_cast<Bits*>(element));
      const auto updated = [&](Bits old) {
        return std::bit_cast<Bits>(combine(op, std::bit_cast<T>(old), operand, compare));
      };
      Bits old = target.load();
      while (op != FI_ATOMIC_READ && !target.compare_exchange_weak(old, updated(old))) {
      }
      return std::bit_cast<T>(old);
    }
  }
  const std::lock_guard guard(lock_for(element));
  const T old = load<T>(element, 0);
  const T updated = combine(op, old, operand, compare);
  if (op != FI_ATOMIC_READ) std::memcpy(element, &updated, sizeof updated);
  return old;
}

template <typename T>
void apply(unsigned op, std::span<std::byte> target, const std::byte* operand, const std::byte* compare,
           std::byte* old) {
  for (std::size_t at = 0; at + sizeof(T) <= target.size(); at += sizeof(T)) {
    const T before = update(op, target.data() + at, load<T>(operand, at), load<T>(compare, at));
    if (old != nullptr) std::memcpy(old + at, &before, sizeof before);
  }
}

struct Datatype {
  std::size_t size;
  unsigned ops;
  decltype(&apply<int>) function;
};

template <typename... Types>
constexpr std::array<Datatype, sizeof...(Types)> kTable{
    Datatype{sizeof(Types), kOps<Types>, apply<Types>}...};

/// In the order of fi_datatype.
constexpr auto kDatatypes =
    kTable<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
           std::uint64_t, float, double, std::complex<float>, std::complex<double>, long double,
           std::complex<long double>, __int128_t, __uint128_t>;
static_assert(kDatatypes.size() == FI_UINT128 + 1 && kIsInteger<__int128_t>);

}  // namespace

bool atomic_valid(unsigned datatype, unsigned op, AtomicCall call) noexcept {
  if (datatype >= kDatatypes.size() || op > FI_MSWAP || (kDatatypes[datatype].ops >> op & 1) == 0)
    return false;
  const std::size_t inputs = atomic_inputs(op);
  return call == AtomicCall::compare ? inputs == 2 : call == AtomicCall::fetch ? inputs < 2 : inputs == 1;
}

std::size_t atomic_element_size(unsigned datatype) noexcept { return kDatatypes[datatype].size; }

void apply_atomic(unsigned datatype, unsigned op, std::span<std::byte> target, const std::byte* operand,
                  const std::byte* compare, std::byte* old) noexcept {
  kDatatypes[datatype].function(op, target, operand, compare, old);
}

}  // namespace weft
