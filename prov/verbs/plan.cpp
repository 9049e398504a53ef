#include "verbs/plan.hpp"

#include <rdma/fi_errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "verbs/wire.hpp"

namespace weft::verbs {
namespace {

// Frames are a power of two and room for heads, which also spreads buffers over the sets of a CPU cache.
// Drivers round a completion queue up to a power of two after adding one.
constexpr std::array<Plan, 6> kPlans{{
    {.frame_size = 16512,
     .receives = 511,
     .send_buffers = 64,
     .completions = 16383,
     .depth = 128,
     .letters = 128},
    {.frame_size = 16512,
     .receives = 191,
     .send_buffers = 32,
     .completions = 4095,
     .depth = 64,
     .letters = 128},
    {.frame_size = 8320,
     .receives = 159,
     .send_buffers = 32,
     .completions = 4095,
     .depth = 64,
     .letters = 64},
    {.frame_size = 4224, .receives = 63, .send_buffers = 16, .completions = 1023, .depth = 64, .letters = 32},
    {.frame_size = 1152, .receives = 31, .send_buffers = 12, .completions = 255, .depth = 32, .letters = 16},
    {.frame_size = kLeastFrameSize,
     .receives = 15,
     .send_buffers = 12,
     .completions = 63,
     .depth = 16,
     .letters = 8},
}};
constexpr unsigned kLeastQueue = 16;
constexpr unsigned kLeastCompletions = 32;

rlim_t locked_memory_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

}  // namespace

std::size_t Plan::locked_bytes() const noexcept {
  // Entry sizes are those of mlx5.
  const std::array<std::size_t, 9> parts{
      std::size_t{frame_size} * receives,
      std::size_t{frame_size} * send_buffers,
      std::size_t{64} * (completions + 1),
      std::size_t{32} * (receives + 1),
      std::size_t{256} * depth,
      std::size_t{2} * 192 * letters,  // the mailbox's buffers,
      std::size_t{4} * 64 * letters,   // its completion queue
      std::size_t{256} * letters,      // and its queue pair
      sizeof(std::uint64_t),           // the flush word
  };
  const auto page = static_cast<std::size_t>(getpagesize());
  std::size_t total = page;  // doorbells
  for (const std::size_t part : parts) total += (part + page - 1) / page * page;
  return total;
}

std::vector<Plan> plans_for(const ibv_device_attr& device) {
  const auto most_completions = static_cast<unsigned>(device.max_cqe);
  const auto most_requests = static_cast<unsigned>(device.max_qp_wr);
  const auto most_receives = static_cast<unsigned>(device.max_srq_wr);
  if (most_completions < kLeastCompletions || std::min(most_requests, most_receives) < kLeastQueue) {
    refuse(FI_EOPNOTSUPP,
           "the device's max_cqe, max_qp_wr and max_srq_wr are {}, {} and {}; the least are {}, {} and {}",
           most_completions, most_requests, most_receives, kLeastCompletions, kLeastQueue, kLeastQueue);
  }

  const rlim_t share = locked_memory_limit() / 4;
  std::vector<Plan> plans;
  for (Plan plan : kPlans) {
    plan.completions = std::min(plan.completions, most_completions);
    plan.receives = std::min({plan.receives, most_receives, plan.completions / 4});
    plan.depth = std::min(plan.depth, most_requests);
    plan.letters = std::min({plan.letters, most_requests, most_completions / 2});
    if (plan.locked_bytes() <= share || plan.frame_size == kLeastFrameSize) plans.push_back(plan);
  }
  return plans;
}

std::string locked_memory_advice() {
  const rlim_t limit = locked_memory_limit();
  return text(
      "the locked-memory limit (RLIMIT_MEMLOCK, ulimit -l) is {}, and each endpoint needs at least {} KiB",
      limit == RLIM_INFINITY ? "unlimited" : text("{} KiB", limit >> 10), kPlans.back().locked_bytes() >> 10);
}

}  // namespace weft::verbs
