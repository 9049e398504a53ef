#include "driver/driver.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "cases/catalogue.hpp"
#include "driver/workers.hpp"

namespace weft::bench {
namespace {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The time shown is that of the placement with the most batches; the counters have every placement's.
void publish(const Outcome& outcome, const Case& chosen, benchmark::State& state) {
  std::size_t most = 0;
  double seconds = 0;
  for (const auto& [placement, batches] : outcome.by_placement) {
    const double nanoseconds = median(batches.nanoseconds);
    state.counters[placement + "_ns"] = nanoseconds;
    if (const double line = median(batches.cache_line); line > 0) state.counters[placement + "_line"] = line;
    if (batches.nanoseconds.size() > most) {
      most = batches.nanoseconds.size();
      seconds = nanoseconds / 1e9;
      state.SetLabel(placement);
    }
  }
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(seconds);
  state.counters["discarded"] = outcome.discarded;
  state.counters["operations"] = outcome.operations;
  state.SetItemsProcessed(1);
  state.SetBytesProcessed(static_cast<std::int64_t>(chosen.bytes));
}

}  // namespace

int drive(Interface interface, int argc, char** argv) {
  auto parsed = parse_options(interface, argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const Options& options = std::get<Options>(parsed);
  std::signal(SIGPIPE, SIG_IGN);

  Workers workers(interface, options.launcher);
  bool failed = false;
  for (const Case& chosen : catalogue()) {
    if (interface == Interface::kMpi && chosen.needs_libfabric()) continue;
    const auto run = [&](benchmark::State& state) {
      if (chosen.kind == Kind::kStartup) workers.stop();
      Order order = options.order;
      order.case_name = chosen.name;
      const Outcome outcome = workers.run(order);
      if (outcome.error.empty()) return publish(outcome, chosen, state);
      failed |= !outcome.unsupported;
      state.SkipWithError(outcome.error.c_str());
    };
    benchmark::RegisterBenchmark(chosen.name.c_str(), run)->Iterations(1)->UseManualTime();
  }

  if (options.serve) {
    for (std::string filter; std::getline(std::cin, filter);) {
      benchmark::JSONReporter reporter;
      benchmark::RunSpecifiedBenchmarks(&reporter, filter);
      std::cout.flush();
    }
  } else if (benchmark::RunSpecifiedBenchmarks() == 0) {
    failed = true;
  }
  benchmark::Shutdown();
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace weft::bench
