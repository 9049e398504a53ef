#pragma once

#include <memory>

#include "fi/control.hpp"

namespace weft {

/// The process's control thread. It ends with its last user, which must not be one of its handlers.
std::shared_ptr<Control> control_thread();

}  // namespace weft
