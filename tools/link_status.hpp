// Which links work on this host, by the provider's own survey and choice.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "peer/link_choice.hpp"

struct fi_info;

namespace weft {

struct LinkStatus {
  const LinkType* type;
  LinkSurvey survey;
  /// Whether an endpoint would use it.
  bool chosen = false;

  [[nodiscard]] bool usable() const noexcept { return survey.state == LinkSurvey::State::usable; }
  /// "in use", "usable", "down" or "absent".
  [[nodiscard]] std::string_view state() const noexcept;
  /// The device, or why there is none.
  [[nodiscard]] std::string detail() const;
};

struct HostLinks {
  std::vector<LinkStatus> all;
  /// Empty if no link is usable or a setting is bad; `error` then says which.
  std::optional<LinkChoice> choice;
  std::string error;
};

/// Also sets up the copy of the provider that this program holds, so call it before any other of its
/// functions.
HostLinks survey_links();

struct InfoDeleter {
  void operator()(fi_info* info) const noexcept;
};
using Info = std::unique_ptr<fi_info, InfoDeleter>;

/// Hints in which everything is a wildcard.
Info make_hints();

}  // namespace weft
