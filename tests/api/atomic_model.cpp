// Every datatype and operation of fi_atomic(3), compared with that page's formulas.
#include <complex>

#include "api/suite.hpp"

namespace weft::test {
namespace {

enum class Call { base, fetch, compare };
using Unsigned128 = unsigned __int128;

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T>;
template <typename T>
constexpr bool kIsOrdered = std::is_arithmetic_v<T>;

/// The target's new value, or nothing if the operation has no meaning for the type.
template <typename T>
std::optional<T> outcome_of(fi_op op, T target, T operand, T compare) {
  const T zero{};
  const auto truth = [](bool value) { return value ? T(1) : T(0); };
  if (op == FI_LOR) return truth(target != zero || operand != zero);
  if (op == FI_LAND) return truth(target != zero && operand != zero);
  if (op == FI_LXOR) return truth((target != zero) != (operand != zero));
  if (op == FI_ATOMIC_READ) return target;
  if (op == FI_ATOMIC_WRITE) return operand;
  if (op == FI_CSWAP) return compare == target ? operand : target;
  if (op == FI_CSWAP_NE) return compare != target ? operand : target;
  if constexpr (kIsOrdered<T>) {
    if (op == FI_MIN) return operand < target ? operand : target;
    if (op == FI_MAX) return operand > target ? operand : target;
    if (op == FI_CSWAP_LE) return compare <= target ? operand : target;
    if (op == FI_CSWAP_LT) return compare < target ? operand : target;
    if (op == FI_CSWAP_GE) return compare >= target ? operand : target;
    if (op == FI_CSWAP_GT) return compare > target ? operand : target;
  }
  if constexpr (kIsInteger<T>) {
    if (op == FI_SUM)
      return static_cast<T>(static_cast<Unsigned128>(target) + static_cast<Unsigned128>(operand));
    if (op == FI_PROD)
      return static_cast<T>(static_cast<Unsigned128>(target) * static_cast<Unsigned128>(operand));
    if (op == FI_BOR) return static_cast<T>(target | operand);
    if (op == FI_BAND) return static_cast<T>(target & operand);
    if (op == FI_BXOR) return static_cast<T>(target ^ operand);
    if (op == FI_MSWAP) return static_cast<T>((operand & compare) | (target & ~compare));
  } else {
    if (op == FI_SUM) return target + operand;
    if (op == FI_PROD) return target * operand;
  }
  return {};
}

/// Often zero or equal to another. Integers use every bit; the others stay exact under sums and products.
template <typename T>
T random_value(Dice& dice) {
  const auto small = [&] { return static_cast<int>(dice.below(5)) - 2; };
  if constexpr (kIsInteger<T>) {
    const Unsigned128 high = dice.bits();
    return dice.one_in(3) ? static_cast<T>(high << 64 | dice.bits()) : static_cast<T>(small());
  } else if constexpr (kIsOrdered<T>) {
    return static_cast<T>(small()) * (dice.one_in(2) ? T{0.5} : T{-0.5});
  } else {
    return {random_value<typename T::value_type>(dice),
            dice.one_in(2) ? 0 : random_value<typename T::value_type>(dice)};
  }
}

class AtomicModel : public Pair {
 protected:
  static constexpr std::size_t kCount = 64;

  struct Request {
    Call call;
    fi_datatype type;
    fi_op op;
  };

  static bool belongs(Call call, fi_op op) {
    if (op >= FI_CSWAP) return call == Call::compare;
    return call == Call::fetch || (call == Call::base && op != FI_ATOMIC_READ);
  }

  void check_queries(Request request, bool valid, std::size_t size) {
    const auto [call, type, op] = request;
    std::size_t count = 0;
    const auto is_valid = call == Call::base    ? fi_atomicvalid
                          : call == Call::fetch ? fi_fetch_atomicvalid
                                                : fi_compare_atomicvalid;
    EXPECT_EQ(is_valid(a.ep(), type, op, &count), valid ? 0 : -FI_EOPNOTSUPP);
    fi_atomic_attr attr{};
    const std::uint64_t flags = call == Call::base    ? 0
                                : call == Call::fetch ? FI_FETCH_ATOMIC
                                                      : FI_COMPARE_ATOMIC;
    EXPECT_EQ(fi_query_atomic(a.domain()->domain.get(), type, op, &attr, flags), valid ? 0 : -FI_EOPNOTSUPP);
    if (!valid) return;
    EXPECT_GE(count, kCount);
    EXPECT_EQ(attr.count, count);
    EXPECT_EQ(attr.size, size);
  }

  ssize_t perform(Request request, Remote at, const void* operand, const void* compare, void* result) {
    const Op context = a.op();
    const ssize_t accepted = retry([&] {
      const auto [call, type, op] = request;
      if (call == Call::base)
        return fi_atomic(a.ep(), operand, kCount, nullptr, to_b, at.address, at.key, type, op, context);
      if (call == Call::fetch) {
        return fi_fetch_atomic(a.ep(), op == FI_ATOMIC_READ ? nullptr : operand, kCount, nullptr, result,
                               nullptr, to_b, at.address, at.key, type, op, context);
      }
      return fi_compare_atomic(a.ep(), operand, kCount, nullptr, compare, nullptr, result, nullptr, to_b,
                               at.address, at.key, type, op, context);
    });
    if (accepted == 0) {
      EXPECT_EQ(a.done(context).flags, FI_ATOMIC | (request.call == Call::base ? FI_WRITE : FI_READ));
    }
    return accepted;
  }

  template <typename T>
  void check_type(fi_datatype type) {
    // The last element is a guard.
    using Values = std::array<T, kCount + 1>;
    alignas(32) Values target{};
    const Region region = b.expose(bytes_of(target));
    for (int op = FI_MIN; op <= FI_MSWAP; ++op) {
      for (const Call call : {Call::base, Call::fetch, Call::compare}) {
        const Request request{call, type, static_cast<fi_op>(op)};
        const bool valid = belongs(call, request.op) && outcome_of<T>(request.op, {}, {}, {});
        SCOPED_TRACE(testing::Message()
                     << "datatype " << type << ", op " << op << ", call " << static_cast<int>(call));
        check_queries(request, valid, sizeof(T));

        Values operand;
        Values compare;
        for (Values* values : {&target, &operand, &compare}) {
          for (T& value : *values) value = random_value<T>(dice_);
        }
        const Values before = target;
        Values expected = before;
        for (std::size_t index = 0; valid && index < kCount; ++index) {
          expected[index] = *outcome_of(request.op, before[index], operand[index], compare[index]);
        }
        Values result{};
        result.back() = before.back();
        EXPECT_EQ(perform(request, region.start, &operand, &compare, &result), valid ? 0 : -FI_EOPNOTSUPP);
        // Atomics are ordered, so this one finds the other done.
        if (valid && call == Call::base)
          perform({Call::fetch, type, FI_ATOMIC_READ}, region.start, nullptr, nullptr, &result);
        EXPECT_TRUE(target == expected);
        EXPECT_TRUE(!valid || result == (call == Call::base ? expected : before));
      }
    }
  }

 private:
  Dice dice_{1};
};

TEST_F(AtomicModel, SignedIntegers) {
  check_type<std::int8_t>(FI_INT8);
  check_type<std::int16_t>(FI_INT16);
  check_type<std::int32_t>(FI_INT32);
  check_type<std::int64_t>(FI_INT64);
  check_type<__int128>(FI_INT128);
}

TEST_F(AtomicModel, UnsignedIntegers) {
  check_type<std::uint8_t>(FI_UINT8);
  check_type<std::uint16_t>(FI_UINT16);
  check_type<std::uint32_t>(FI_UINT32);
  check_type<std::uint64_t>(FI_UINT64);
  check_type<Unsigned128>(FI_UINT128);
}

TEST_F(AtomicModel, RealNumbers) {
  check_type<float>(FI_FLOAT);
  check_type<double>(FI_DOUBLE);
  check_type<long double>(FI_LONG_DOUBLE);
}

TEST_F(AtomicModel, ComplexNumbers) {
  check_type<std::complex<float>>(FI_FLOAT_COMPLEX);
  check_type<std::complex<double>>(FI_DOUBLE_COMPLEX);
  check_type<std::complex<long double>>(FI_LONG_DOUBLE_COMPLEX);
}

}  // namespace
}  // namespace weft::test
