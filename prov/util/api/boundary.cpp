#include "api/boundary.hpp"

#include <system_error>

namespace weft::api {

int report_exception() noexcept {
  const auto report = [](int code, const char* cause) {
    log_line(LogLevel::warn, cause);
    return -code;
  };
  try {
    throw;
  } catch (const Error& error) {
    return report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report(FI_ENOMEM, "out of memory");
  } catch (const std::system_error& error) {
    return report(error.code().value(), error.what());
  } catch (const std::exception& error) {
    return report(FI_EOTHER, error.what());
  }
}

void Object::require_own() const {
  if (generation_ != fork_generation())
    refuse(FI_EOPBADSTATE, "this object belongs to the parent of this process");
}

void Object::require_closable(std::size_t other_users) const {
  require_own();
  if (const std::size_t users = users_ + other_users)
    refuse(FI_EBUSY, "{} other objects still use this one", users);
}

}  // namespace weft::api
