// fi_cntr(3).
#include "api/objects.hpp"
#include "info/hints.hpp"

namespace weft::api {
namespace {

using Value = std::atomic<std::uint64_t>;

template <Value Counter::*kValue, Value Cntr::*kSeen>
std::uint64_t read(fid_cntr* handle) noexcept {
  Cntr& cntr = *static_cast<Cntr*>(handle);
  cntr.counter.progress();
  const std::uint64_t value = cntr.counter.*kValue;
  (cntr.*kSeen).store(value, std::memory_order_relaxed);  // read by the same caller's fi_trywait
  return value;
}

template <Value Counter::*kValue>
int add(fid_cntr* handle, std::uint64_t amount) noexcept {
  Counter& counter = static_cast<Cntr*>(handle)->counter;
  counter.*kValue += amount;
  counter.notify();
  return 0;
}

template <Value Counter::*kValue>
int set(fid_cntr* handle, std::uint64_t value) noexcept {
  Counter& counter = static_cast<Cntr*>(handle)->counter;
  counter.*kValue = value;
  counter.notify();
  return 0;
}

int set_errors(fid_cntr* handle, std::uint64_t value) noexcept {
  static_cast<Cntr*>(handle)->errors_seen = value;
  return set<&Counter::errors>(handle, value);
}

/// Also works without a wait object, because MPICH calls it so.
int wait(fid_cntr* handle, std::uint64_t threshold, int timeout) noexcept {
  return guarded([&] {
    Cntr& cntr = *static_cast<Cntr*>(handle);
    cntr.require_own();
    Counter& counter = cntr.counter;
    // An error that the caller has not read ends the wait, even if it came first: the threshold may be out of
    // reach.
    const std::uint64_t errors = cntr.errors_seen;
    const auto ended = [&] { return counter.successes >= threshold || counter.errors != errors; };
    if (!counter.wait(timeout, std::ref(ended))) return -FI_ETIMEDOUT;
    if (counter.successes >= threshold) return 0;
    cntr.errors_seen = counter.errors.load();
    return -FI_EAVAIL;
  });
}

int control_cntr(fid* object, int command, void* argument) noexcept {
  return guarded([&] {
    if (command == FI_GETOPSFLAG) {
      required(static_cast<std::uint64_t*>(argument), "the argument") = 0;
    } else if (command == FI_SETOPSFLAG) {
      require_flags(required(static_cast<std::uint64_t*>(argument), "the argument"), 0);
    } else {
      from<Cntr>(object).wait.control(from<Cntr>(object).counter, command, argument);
    }
  });
}

constinit fi_ops_cntr cntr_ops{.size = sizeof(fi_ops_cntr),
                               .read = read<&Counter::successes, &Cntr::successes_seen>,
                               .readerr = read<&Counter::errors, &Cntr::errors_seen>,
                               .add = add<&Counter::successes>,
                               .set = set<&Counter::successes>,
                               .wait = wait,
                               .adderr = add<&Counter::errors>,
                               .seterr = set_errors};

}  // namespace

constinit fi_ops cntr_object_ops = object_ops<Cntr>(kUnsupported, control_cntr);

bool may_sleep(Cntr& cntr) {
  cntr.wait.require_waitable();
  Counter& counter = cntr.counter;
  if (counter.prepare_to_sleep(
          [&] { return counter.successes != cntr.successes_seen || counter.errors != cntr.errors_seen; })) {
    return true;
  }
  cntr.successes_seen = counter.successes.load();
  cntr.errors_seen = counter.errors.load();
  return false;
}

int open_cntr(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** result, void* context) noexcept {
  return guarded([&] {
    require_flags(required(attributes, "attr").flags, 0);
    if (number_in(attributes->events) != FI_CNTR_EVENTS_COMP)
      refuse(FI_EINVAL, "a counter counts only FI_CNTR_EVENTS_COMP");
    required(result, "cntr");
    *result = new Cntr(static_cast<Domain&>(*domain), *attributes);
    **result = {{FI_CLASS_CNTR, context, &cntr_object_ops}, &cntr_ops};
  });
}

}  // namespace weft::api
