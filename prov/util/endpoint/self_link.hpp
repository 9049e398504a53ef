#pragma once

#include <memory>

#include "proto/lane.hpp"

namespace weft {

/// Carries an endpoint's frames to itself, so that no other link has to.
std::unique_ptr<Link> make_self_link(Lane& lane);

}  // namespace weft
