// Threads that each use an endpoint of their own in one domain. The rate should grow with their number.
#include <benchmark/benchmark.h>

#include "fabric/endpoint.hpp"

namespace weft::bench {
namespace {

/// A message to itself. If the argument is set, its buffer is registered for it.
void own_endpoint(benchmark::State& state) {
  static const Domain domain("weft", {.threading = FI_THREAD_SAFE});
  Endpoint endpoint(domain);
  endpoint.add_peer(endpoint.address());
  std::array<std::uint64_t, 2> words{};
  const auto key = static_cast<std::uint64_t>(state.thread_index());
  for ([[maybe_unused]] const auto turn : state) {
    Handle<fid_mr> region;
    if (state.range(0) != 0) {
      region = open_handle<fid_mr>("fi_mr_reg", [&](fid_mr** out) {
        return fi_mr_reg(domain.domain.get(), words.data(), sizeof words, FI_SEND | FI_RECV, 0, key, 0, out,
                         nullptr);
      });
    }
    ++words[0];
    endpoint.send(words.data(), sizeof words[0], kPayload);
    endpoint.receive(&words[1], sizeof words[1], kPayload);
  }
  if (words[0] != words[1]) state.SkipWithError("the last message is wrong");
}
BENCHMARK(own_endpoint)->ArgName("registers")->Arg(0)->Arg(1)->ThreadRange(1, 2)->UseRealTime();

}  // namespace
}  // namespace weft::bench
