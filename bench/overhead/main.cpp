// weft-bench-overhead: what Open MPI itself costs for an 8 B message. One rank, on the provider in
// nothing.cpp; on any other, a receive would wait for ever.
#include <benchmark/benchmark.h>

#include <iostream>
#include <string_view>

#include "cases/messages.hpp"
#include "mpi/transport.hpp"

namespace weft::bench {
namespace {

std::uint64_t payload = 0;

void add_cases(MpiTransport& mpi) {
  const auto add = [](const char* name, std::size_t messages, auto step) {
    const auto run = [=](benchmark::State& state) {
      while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(messages))) step();
    };
    benchmark::RegisterBenchmark(name, run)->MinTime(0.1);
  };
  const auto window_of = [](auto start) {
    return [start] {
      std::array<MPI_Request, kWindow> requests;
      for (MPI_Request& request : requests) start(request);
      MpiTransport::wait_all(requests);
    };
  };
  add("MPI_Send", 1, [&] { mpi.send(&payload, sizeof payload, kPayload); });
  add("MPI_Recv", 1, [&] { mpi.receive(&payload, sizeof payload, kPayload); });
  add("MPI_Isend_in_window", kWindow,
      window_of([&](MPI_Request& request) { mpi.start_send(request, &payload, sizeof payload, kPayload); }));
  add("MPI_Irecv_in_window", kWindow, window_of([&](MPI_Request& request) {
        mpi.start_receive(request, &payload, sizeof payload, kPayload);
      }));
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  const char* const provider = std::getenv("FI_PROVIDER");
  if (provider == nullptr || std::string_view(provider) != "nothing") {
    std::cerr << "Run this with: scripts/compare overhead\n";
    return EXIT_FAILURE;
  }
  benchmark::Initialize(&argc, argv);
  MPI_Init(nullptr, nullptr);
  weft::bench::MpiTransport mpi(0);
  weft::bench::add_cases(mpi);
  benchmark::RunSpecifiedBenchmarks();
  MPI_Finalize();
}
