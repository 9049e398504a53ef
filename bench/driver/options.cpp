#include "driver/options.hpp"

#include <benchmark/benchmark.h>
#include <sched.h>

#include <CLI/CLI.hpp>

namespace weft::bench {
namespace {

void choose_first_two_cpus(Order& order) {
  cpu_set_t allowed;
  check_errno(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::size_t found = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE && found < order.cpus.size(); ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) order.cpus[found++] = cpu;
  }
  order.yield = found < order.cpus.size();
}

}  // namespace

std::variant<Options, int> parse_options(Interface interface, int argc, char** argv) {
  Options options;
  Order& order = options.order;
  choose_first_two_cpus(order);

  CLI::App app("Times communication between two processes, which it starts itself.");
  app.footer(
      "Google Benchmark's options apply too: --benchmark_filter=REGEX, --benchmark_list_tests,\n"
      "--benchmark_format=json, --benchmark_repetitions=N.");
  app.allow_extras();
  app.option_defaults()->always_capture_default();
  if (interface == Interface::kLibfabric) {
    app.add_option("-p,--provider", order.provider,
                   "A libfabric provider, or \"floor\" for bare shared memory");
    app.add_option("--launcher", options.launcher,
                   "Shell words that start the second process, as in \"ssh b\"");
  } else {
    options.launcher = "mpirun -np 2 --bind-to none";
    app.add_option("--launcher", options.launcher, "Shell words that start two ranks");
  }
  app.add_option("--cpus", order.cpus, "A processor for each process")
      ->delimiter(',')
      ->check(CLI::Range(0, CPU_SETSIZE - 1));
  app.add_option("--batches", order.batches, "Batches to time for each case")->check(CLI::Range(1, 10'000));
  app.add_option("--batch-ms", order.batch_milliseconds, "Length of a batch")->check(CLI::PositiveNumber);
  app.add_option("--far-ns", order.far_nanoseconds, "Processors are far if a cache line takes this long")
      ->check(CLI::PositiveNumber);
  app.add_option("--limit", order.limit_seconds, "Seconds after which a case is cut off")
      ->check(CLI::Range(1, 86'400));
  app.add_flag("--yield", order.yield,
               "Neither pin nor spin: checks function on a busy machine, spoils times");
  app.add_flag("--serve", options.serve, "Run the cases that match each line of input, until it ends");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }

  std::vector<std::string> rest = app.remaining();
  std::vector<char*> arguments = {argv[0]};
  for (std::string& argument : rest) arguments.push_back(argument.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return EXIT_FAILURE;
  return options;
}

}  // namespace weft::bench
