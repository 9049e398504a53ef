// The checks of `weft doctor`. None changes anything on the host.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "link_status.hpp"

namespace weft::doctor {

enum class Verdict : std::uint8_t {
  ok,
  /// For information.
  note,
  /// Jobs run, but slowly or not on every path.
  warning,
  /// A job could not run.
  failure,
};

constexpr std::string_view name_of(Verdict verdict) noexcept {
  return std::array{"ok", "note", "warning", "failure"}[static_cast<std::size_t>(verdict)];
}

struct Finding {
  Verdict verdict;
  std::string subject, detail;
  /// Empty only if there is nothing to fix.
  std::string fix;
};
using Findings = std::vector<Finding>;

/// Returns whether libfabric offers the provider.
bool check_plugin(Findings& findings);
/// Returns whether there is any adapter.
bool check_adapters(Findings& findings);
void check_links(Findings& findings, const HostLinks& links);
void check_locked_memory(Findings& findings, bool has_adapter);
void check_monitor(Findings& findings, bool has_adapter);
void check_cross_process_copy(Findings& findings);
/// Runs this program twice more, with kPeerCommand and the link's name as arguments.
void check_transfer(Findings& findings, const LinkStatus& link);

inline constexpr const char* kPeerCommand = "doctor-peer";
/// One side of the transfer. Standard input is a socket to the other. Throws if the transfer fails.
void run_peer(const std::string& link);

/// `weft doctor`. Returns the exit status.
int run(bool json);

}  // namespace weft::doctor
