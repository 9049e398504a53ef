// Which of the provider's links an endpoint on this host uses.
#pragma once

#include <string>

#include "fi/link.hpp"

namespace weft {

struct ChosenLink {
  /// Null if there is no usable link of this reach.
  const LinkType* type = nullptr;
  /// Of `type`, or else of the last link that was tried.
  LinkSurvey survey;
  /// Whether the LINKS setting named `type`.
  bool named = false;
  /// If `type` is null: why, and what the user can set.
  std::string why_none;
};

struct LinkChoice {
  ChosenLink local;
  ChosenLink network;
};

/// Surveys the links. For each reach it takes the first usable one that the LINKS setting names, or without
/// that setting the first whose hardware is present. Throws FI_EINVAL for a bad setting, and FI_ENODATA if no
/// link at all is usable.
LinkChoice choose_links();

}  // namespace weft
