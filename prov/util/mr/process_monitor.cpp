#include "mr/process_monitor.hpp"

#include <array>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "mr/memory_watch.hpp"
#include "mr/monitor.hpp"

namespace weft {
namespace {

struct MonitorType {
  std::string_view name;
  ProcessMonitor::Starter start;
};

constexpr std::array kTypes{MonitorType{"userfaultfd", start_userfault_monitor},
                            MonitorType{"ummunotify", start_ummunotify_monitor}};

std::optional<std::string> requested_monitor() {
  std::optional<std::string> name = settings::kMonitor.text();
  const auto is_named = [&](const MonitorType& type) { return type.name == name; };
  if (name && name != "none" && std::none_of(kTypes.begin(), kTypes.end(), is_named)) {
    settings::kMonitor.reject("userfaultfd, ummunotify or none");
  }
  return name;
}

}  // namespace

void check_monitor_setting() { requested_monitor(); }

std::unique_ptr<Monitor> start_chosen_monitor() {
  const std::optional<std::string> requested = requested_monitor();
  std::string refusals;
  for (const MonitorType& type : kTypes) {
    if (requested && requested != type.name) continue;
    try {
      std::unique_ptr<Monitor> monitor = type.start();
      inform("watching memory with {}", type.name);
      return monitor;
    } catch (const std::runtime_error& error) {
      refusals += text("; {}: {}", type.name, error.what());
    }
  }
  static constinit std::atomic<bool> said{false};
  if (!refusals.empty() && !said.exchange(true)) {
    warn("no memory monitor works, so registrations are not cached{}", refusals);
  }
  return nullptr;
}

std::shared_ptr<ProcessMonitor> ProcessMonitor::hold(Starter starter) {
  return shared_in_process<ProcessMonitor>(starter);
}

ProcessMonitor::ProcessMonitor(Starter starter) : starter_(starter) {}

ProcessMonitor::~ProcessMonitor() = default;

Monitor* ProcessMonitor::start() noexcept {
  // Both loads pair with the release below.
  if (tried_.load(std::memory_order_acquire)) return monitor_.get();
  const std::lock_guard guard(process_lock());
  if (tried_.load(std::memory_order_acquire)) return monitor_.get();
  try {
    monitor_ = starter_();
  } catch (const std::exception& error) {
    warn("registrations are not cached: {}", error.what());
  }
  tried_.store(true, std::memory_order_release);
  return monitor_.get();
}

}  // namespace weft
