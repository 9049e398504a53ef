// Every case that the benchmarks know. bench/README.md says what each one times.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace weft::bench {

enum class Kind {
  kLatency,
  kUnaligned,
  kRewritten,
  kNewBuffer,
  kVector,
  kSharedCore,
  kStream,
  kBothWays,
  kManyTags,
  kPosted,
  kWildcard,
  kUnexpected,
  kPostedRandom,
  kUnexpectedRandom,
  kRead,
  kWrite,
  kFetchAdd,
  kStartup,
  // Two MPI ranks cannot express the rest.
  kMasks,
  kKeys,
  kMultiReceive,
  kThreadSafe,
  kWakeUp,
  kIdlePeers,
  kSenders,
};

struct Case {
  std::string name;
  Kind kind;
  std::size_t bytes = 8;
  /// Of queue entries, masks, regions or peers.
  std::size_t count = 1;

  [[nodiscard]] bool needs_libfabric() const { return kind >= Kind::kMasks; }
};

const std::vector<Case>& catalogue();
const Case& find_case(const std::string& name);

}  // namespace weft::bench
