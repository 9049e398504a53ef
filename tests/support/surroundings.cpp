#include "support/surroundings.hpp"

#include <malloc.h>
#include <rdma/providers/fi_prov.h>

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "support/bytes.hpp"
#include "support/fabric.hpp"

namespace weft::test {
namespace {

/// libfabric's logging callbacks take no context.
Warnings* collector = nullptr;

std::size_t entries_in(const char* directory) {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator(directory), {}));
}

}  // namespace

std::string setting_variable(const std::string& name) {
  std::string variable = "FI_" + provider_name() + "_" + name;
  for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
  return variable;
}

std::string link_name() {
  const char* setting = std::getenv(setting_variable("LINKS").c_str());
  const std::string links = setting != nullptr ? setting : "shm";
  return links.substr(0, links.find(','));
}

ScopedSetting::ScopedSetting(const std::string& name, const std::string& value)
    : variable_(setting_variable(name)) {
  if (const char* earlier = std::getenv(variable_.c_str())) earlier_ = earlier;
  setenv(variable_.c_str(), value.c_str(), 1);
}

ScopedSetting::~ScopedSetting() {
  if (earlier_) {
    setenv(variable_.c_str(), earlier_->c_str(), 1);
  } else {
    unsetenv(variable_.c_str());
  }
}

Warnings::Warnings(fi_log_level wanted) : level_(wanted) {
  collector = this;
  ops_.size = sizeof ops_;
  ops_.enabled = [](const fi_provider* provider, fi_log_level level, fi_log_subsys, std::uint64_t) -> int {
    return level == collector->level_ && provider->name == provider_name();
  };
  ops_.ready = [](const fi_provider*, fi_log_level, fi_log_subsys, std::uint64_t, std::uint64_t*) {
    return 0;
  };
  ops_.log = [](const fi_provider*, fi_log_level, fi_log_subsys, const char*, int, const char* line) {
    const std::lock_guard guard(collector->mutex_);
    collector->lines_.emplace_back(line);
  };
  logging_.ops = &ops_;
  must(fi_import_log(kApiVersion, 0, &logging_));
}

Warnings::~Warnings() { close_fid(&logging_.fid); }

std::vector<std::string> Warnings::containing(const std::string& text) const {
  const std::lock_guard guard(mutex_);
  std::vector<std::string> found = lines_;
  std::erase_if(found, [&](const std::string& line) { return line.find(text) == std::string::npos; });
  return found;
}

std::size_t resident_bytes() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * page_size();
}

std::size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

std::size_t open_descriptors() { return entries_in("/proc/self/fd"); }

std::size_t running_threads() { return entries_in("/proc/self/task"); }

std::chrono::nanoseconds cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace weft::test
