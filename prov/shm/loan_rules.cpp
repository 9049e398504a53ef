#include "loan_rules.hpp"

#include "peer_activity.hpp"
#include "tuning.hpp"

namespace weft::shm {

LoanRules::Use LoanRules::requested_use() {
  const std::string value = kDirectCopy.text().value_or("auto");
  if (value != "auto" && value != "always" && value != "never") kDirectCopy.reject("auto, always or never");
  return value == "auto" ? Use::where_faster : value == "always" ? Use::always : Use::never;
}

LoanRules::Use LoanRules::possible_use() {
  const Use requested = requested_use();
  return proc_shows_our_pids() ? requested : Use::never;
}

Clock::duration LoanRules::patience(std::size_t size) const noexcept {
  return use == Use::always ? kForcedLoanPatience : std::chrono::nanoseconds(size / kLoanBytesPerNanosecond);
}

}  // namespace weft::shm
