// What the registration cache costs: a hit, and an application's munmap. No device takes part in either.
#include <benchmark/benchmark.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "mr/registration_cache.hpp"

namespace weft {
namespace {

constexpr std::size_t kSmall = 64 << 10;
constexpr std::size_t kLarge = 1 << 30;
constexpr Access kRights{.remote_read = true};

class NoDevice final : public Registrar {
 public:
  std::unique_ptr<Registration> enroll(MemoryRange range, Access, Purpose) noexcept override {
    auto registration = std::make_unique<Registration>();
    registration->range = range;
    return registration;
  }
};

std::shared_ptr<RegistrationCache> unlimited_cache() {
  for (const char* limit : {"FI_MR_CACHE_MAX_SIZE", "FI_MR_CACHE_MAX_COUNT"}) {
    setenv(limit, std::to_string(SIZE_MAX).c_str(), 1);
  }
  return RegistrationCache::of(std::make_shared<NoDevice>());
}

void* map(std::size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/// Acquires and releases `used` of the entries in random order. Large entries overlap, to fit the address
/// space.
void hit(benchmark::State& state) {
  const auto size = static_cast<std::size_t>(state.range(0));
  const auto entries = static_cast<std::size_t>(state.range(1));
  const std::size_t span = size + entries * kSmall;
  void* const memory = map(span);
  if (memory == MAP_FAILED) return state.SkipWithError("cannot map the buffers");

  const std::shared_ptr<RegistrationCache> cache = unlimited_cache();
  std::vector<MemoryRange> ranges;
  for (std::size_t i = 0; i < entries; ++i) {
    ranges.push_back({reinterpret_cast<std::uintptr_t>(memory) + i * kSmall, size});
    benchmark::DoNotOptimize(cache->acquire(ranges.back(), kRights));
  }
  std::shuffle(ranges.begin(), ranges.end(), std::mt19937(1));
  ranges.resize(static_cast<std::size_t>(state.range(2)));

  std::size_t next = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(cache->acquire(ranges[next], kRights));
    if (++next == ranges.size()) next = 0;
  }
  if (cache->statistics().misses != entries || cache->statistics().hits == 0)
    state.SkipWithError("lookups missed");
  munmap(memory, span);
}

/// Times only the munmap of a touched buffer. The difference between the two cases is the monitor's cost.
void unmap(benchmark::State& state) {
  const bool cached = state.range(0) != 0;
  const std::shared_ptr<RegistrationCache> cache = unlimited_cache();
  for ([[maybe_unused]] const auto iteration : state) {
    void* const buffer = map(kSmall);
    if (buffer == MAP_FAILED) return state.SkipWithError("cannot map the buffer");
    std::memset(buffer, 1, kSmall);
    if (cached)
      benchmark::DoNotOptimize(cache->acquire({reinterpret_cast<std::uintptr_t>(buffer), kSmall}, kRights));
    const auto start = std::chrono::steady_clock::now();
    munmap(buffer, kSmall);
    state.SetIterationTime(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  cache->drop_stale();
  if (cached && cache->statistics().invalidations == 0) state.SkipWithError("nothing was watched");
}

/// The floor under a hit, which makes one system call.
void empty_system_call(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(syscall(SYS_getppid));
}

BENCHMARK(empty_system_call);
BENCHMARK(hit)
    ->ArgNames({"bytes", "entries", "used"})
    ->ArgsProduct({{kSmall, kLarge}, {10, 100'000}, {10}})
    ->ArgsProduct({{kSmall, kLarge}, {100'000}, {100'000}})
    ->Iterations(500'000);
BENCHMARK(unmap)->ArgName("cached")->Arg(0)->Arg(1)->UseManualTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace weft
