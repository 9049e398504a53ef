#include <cstdio>
#include <string_view>

#include "cases.hpp"

namespace weft::test::mpi {

void require(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: rank %d: not true: %s\n", file, line, rank(), what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int rank() {
  int value = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &value);
  return value;
}

int ranks() {
  int value = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &value);
  return value;
}

Numbers numbers(int count, int seed) {
  Numbers values(count);
  int next = seed * 200'003;
  for (int& value : values) value = ++next;
  return values;
}

}  // namespace weft::test::mpi

int main(int argc, char** argv) {
  using namespace weft::test::mpi;
  const std::string_view group = argc == 2 ? argv[1] : "";
  const std::span<const Case> cases = group == "messages"          ? message_cases()
                                      : group == "threads"         ? thread_cases()
                                      : group == "windows"         ? window_cases()
                                      : group == "sleeping-target" ? sleeping_target_cases()
                                      : group == "unchecked-lock"  ? unchecked_lock_cases()
                                                                   : std::span<const Case>();
  if (cases.empty()) {
    std::fprintf(stderr, "usage: %s messages|threads|windows|sleeping-target|unchecked-lock\n", argv[0]);
    return 2;
  }

  const int wanted = group == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  REQUIRE(provided >= wanted);
  REQUIRE(ranks() >= 2);
  for (const Case& test : cases) {
    test.run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() == 0) std::printf("ok: %s\n", test.name);
    std::fflush(stdout);
  }
  return MPI_Finalize();
}
