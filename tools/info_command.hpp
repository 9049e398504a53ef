#pragma once

#include <string>
#include <utility>
#include <vector>

#include "info/refusals.hpp"
#include "info_requests.hpp"

namespace weft::info {

struct Options {
  HintFlags hints;
  bool verbose = false, json = false;
};

struct Answer {
  std::string label;
  bool optional = false;
  /// Null if refused. Then `refusals` or `cause`, or both, say why.
  Info offer;
  std::vector<Refusal> refusals;
  /// What on this host, or in the settings, refuses every request.
  std::string cause;
};

/// The fields of an offer that matter most, by name.
std::vector<std::pair<std::string_view, std::string>> main_fields(const fi_info& offer);

/// `weft info`. Returns the exit status, and throws on trouble.
int run(const Options& options);

}  // namespace weft::info
