#include "endpoint/statistics.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/text.hpp"

namespace weft {
namespace {

struct Figure {
  std::string_view name;
  std::uint64_t value;
};
using Figures = std::vector<Figure>;

Figures endpoint_figures(Engine& engine) {
  CacheStatistics total;
  for (const Lane* lane : engine.lanes()) {
    const CacheStatistics cache = lane->cache ? lane->cache->statistics() : CacheStatistics{};
    total = {total.hits + cache.hits, total.misses + cache.misses, total.invalidations + cache.invalidations,
             total.evictions + cache.evictions, total.pinned_bytes + cache.pinned_bytes};
  }
  return {{"deepest_posted", engine.receives.deepest},
          {"deepest_unexpected", engine.deepest_unexpected},
          {"cache_hits", total.hits},
          {"cache_misses", total.misses},
          {"cache_invalidations", total.invalidations},
          {"cache_evictions", total.evictions},
          {"pinned_bytes", total.pinned_bytes}};
}

Figures link_figures(const LinkStatistics& link) {
  return {{"eager_messages", link.eager_messages},
          {"eager_bytes", link.eager_bytes},
          {"rendezvous_messages", link.rendezvous_messages},
          {"rendezvous_bytes", link.rendezvous_bytes},
          {"received_messages", link.received_messages},
          {"zero_copy_bytes", link.zero_copy_bytes},
          {"target_rma_operations", link.target_rma_operations},
          {"target_rma_bytes", link.target_rma_bytes},
          {"native_rma_operations", link.native_rma_operations},
          {"native_rma_bytes", link.native_rma_bytes},
          {"atomic_operations", link.atomic_operations}};
}

std::string json_members(const Figures& figures) {
  std::string members;
  for (const Figure& figure : figures)
    members += text(R"({}"{}":{})", members.empty() ? "" : ",", figure.name, figure.value);
  return members;
}

}  // namespace

std::optional<std::uint64_t> statistic(Engine& engine, std::string_view name) {
  Figures figures = endpoint_figures(engine);
  for (const Lane* lane : engine.lanes()) {
    const std::string prefix = text("links.{}.", lane->name);
    if (!lane->link || !name.starts_with(prefix)) continue;
    name.remove_prefix(prefix.size());
    figures = link_figures(lane->statistics);
  }
  for (const Figure& figure : figures) {
    if (figure.name == name) return figure.value;
  }
  return std::nullopt;
}

void append_statistics(Engine& engine, const std::string& path) {
  std::string links;
  for (const Lane* lane : engine.lanes()) {
    if (!lane->link) continue;
    links += text(R"({}"{}":{{{}}})", links.empty() ? "" : ",", lane->name,
                  json_members(link_figures(lane->statistics)));
  }
  const std::string line = text(R"({{"endpoint":"{:016x}","pid":{},{},"links":{{{}}}}})", engine.id, getpid(),
                                json_members(endpoint_figures(engine)), links) +
                           '\n';

  // One write in append mode, so that the lines of many ranks do not mix.
  const std::string action = text("cannot append statistics to {}", path);
  const Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666), action);
  if (write(file.get(), line.data(), line.size()) != std::ssize(line)) throw_errno(action);
}

}  // namespace weft
