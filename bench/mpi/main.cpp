// weft-bench-mpi and weft-bench-mpich: the cases through MPI.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "cases/messages.hpp"
#include "cases/one_sided.hpp"
#include "cases/queues.hpp"
#include "driver/driver.hpp"
#include "driver/workers.hpp"
#include "mpi/transport.hpp"

namespace weft::bench {
namespace {

/// Control on MPI_COMM_WORLD, which the cases' messages stay off.
class MpiControl final : public Control {
 public:
  explicit MpiControl(int rank) : rank_(rank) {}

  [[nodiscard]] bool leads() const override { return rank_ == 0; }

  std::string exchange(const std::string& bytes, const std::function<void()>& progress) override {
    constexpr int kLongest = 256;
    constexpr useconds_t kNap = 1000;
    std::string received(kLongest, '\0');
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(received.data(), kLongest, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD,
              &requests[1]);
    for (int done = 0; MPI_Testall(2, requests, &done, statuses), !done;) {
      if (progress) {
        relax();
      } else {
        usleep(kNap);
      }
    }
    int size = 0;
    MPI_Get_count(&statuses[0], MPI_BYTE, &size);
    received.resize(size);
    return received;
  }

 private:
  int rank_;
};

int work() {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const Stopwatch watch;
  MPI_Init(nullptr, nullptr);
  const Duration startup = watch.elapsed();
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks == 2, "the launcher must start two ranks, of the MPI that this program was built for");

  MpiControl control(rank);
  MpiTransport transport(1 - rank);
  Session session(control);
  const bool served = session.serve([&](const Case& chosen) {
    session.keep_progressing([] {});
    if (chosen.kind == Kind::kStartup) return session.report_once(startup);
    if (run_message_case(session, transport, chosen) || run_queue_case(session, transport, chosen)) return;
    one_sided<MpiWindow>(session, transport, chosen);
  });
  if (!served) return EXIT_FAILURE;
  MPI_Finalize();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) try {
  using namespace weft::bench;
  if (argc > 1 && std::string_view(argv[1]) == kWorkerRole) return work();
  for (const char* rank : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    require(std::getenv(rank) == nullptr,
            "this program starts its own ranks: give it --launcher 'mpirun ...'");
  }
  return drive(Interface::kMpi, argc, argv);
} catch (const std::exception& error) {
  weft::bench::Report{weft::bench::Report::Type::kFailed, error.what()}.send();
  return EXIT_FAILURE;
}
