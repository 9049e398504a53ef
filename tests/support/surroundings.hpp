// What surrounds the provider: its settings, its log, and the resources of the process.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace weft::test {

/// "LINKS" is FI_WEFT_LINKS in the provider named weft.
std::string setting_variable(const std::string& name);
/// The first link that the LINKS setting names, or "shm".
std::string link_name();

/// Gives a setting of the provider, such as "PEER_TIMEOUT", a value for a while.
class ScopedSetting {
 public:
  ScopedSetting(const std::string& name, const std::string& value);
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting();

 private:
  std::string variable_;
  std::optional<std::string> earlier_;
};

/// Collects what the provider logs as warnings, or at the `wanted` level, in place of libfabric's own
/// logging. One at a time.
class Warnings {
 public:
  explicit Warnings(fi_log_level wanted = FI_LOG_WARN);
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings();

  [[nodiscard]] std::vector<std::string> containing(const std::string& text) const;

 private:
  const fi_log_level level_;
  fi_ops_log ops_{};
  fid_logging logging_{};
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

/// The memory that this process has resident, shared memory included.
std::size_t resident_bytes();
/// The heap memory that this process has allocated and not freed.
std::size_t heap_bytes();
std::size_t open_descriptors();
std::size_t running_threads();
/// Summed over this process's threads.
std::chrono::nanoseconds cpu_time();

}  // namespace weft::test
