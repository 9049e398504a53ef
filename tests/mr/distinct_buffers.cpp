// usage: weft-mpi-distinct-buffers MEBIBYTES
// Rank 0 sends each mebibyte from a buffer of its own, and rank 1 checks it. Neither may lock that much
// memory.
#include <mpi.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

namespace {

constexpr int kWords = (1 << 20) / sizeof(std::uint64_t);
/// Transfers in flight, which together want more than the limit.
constexpr std::size_t kWindow = 16;
using Block = std::vector<std::uint64_t>;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

Block block_number(std::size_t number) {
  Block block(kWords);
  std::iota(block.begin(), block.end(), number * kWords + 1);
  return block;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  require(argc == 2, "give the number of mebibytes");
  const std::size_t count = std::stoul(argv[1]);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Block too_much(kWindow * kWords);
  require(mlock(too_much.data(), too_much.size() * sizeof too_much[0]) != 0, "locked memory is not limited");

  std::vector<Block> blocks(rank == 0 ? count : kWindow);
  std::array<MPI_Request, kWindow> requests{};
  for (std::size_t first = 0; first < count; first += kWindow) {
    const std::size_t batch = std::min(kWindow, count - first);
    for (std::size_t i = 0; i < batch; ++i) {
      if (rank == 0) {
        blocks[first + i] = block_number(first + i);
        MPI_Isend(blocks[first + i].data(), kWords, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, &requests[i]);
      } else {
        blocks[i].resize(kWords);
        MPI_Irecv(blocks[i].data(), kWords, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &requests[i]);
      }
    }
    MPI_Waitall(static_cast<int>(batch), requests.data(), MPI_STATUSES_IGNORE);
    for (std::size_t i = 0; rank == 1 && i < batch; ++i)
      require(blocks[i] == block_number(first + i), "wrong data");
  }
  MPI_Finalize();
}
