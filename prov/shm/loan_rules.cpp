#include "loan_rules.hpp"

#include "peer_activity.hpp"
#include "tuning.hpp"

namespace weft::shm {

LoanRules::Use LoanRules::chosen_use() {
  const std::string value = kDirectCopy.text().value_or("auto");
  if (value != "auto" && value != "always" && value != "never") kDirectCopy.reject("auto, always or never");
  if (value == "never" || !proc_shows_our_pids()) return Use::never;
  return value == "always" ? Use::always : Use::where_faster;
}

Clock::duration LoanRules::patience(std::size_t size) const noexcept {
  return use == Use::always ? kForcedLoanPatience : std::chrono::nanoseconds(size / kLoanBytesPerNanosecond);
}

}  // namespace weft::shm
