// MPI programs that check their own results. Every rank runs every case of the chosen groups.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <span>
#include <vector>

namespace weft::test::mpi {

struct Case {
  const char* name;
  void (*run)();
};
#define CASE(name) (::weft::test::mpi::Case{#name, name})

std::span<const Case> message_cases();
std::span<const Case> thread_cases();
std::span<const Case> window_cases();
std::span<const Case> sleeping_target_cases();
std::span<const Case> unchecked_lock_cases();

/// Ends the job unless `holds`. MPI's own errors end it too, by default.
void require(bool holds, const char* what, const char* file, int line);
#define REQUIRE(...) ::weft::test::mpi::require(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)

int rank();
int ranks();
/// Neighbours on a ring.
inline int right() { return (rank() + 1) % ranks(); }
inline int left() { return (rank() + ranks() - 1) % ranks(); }

using Numbers = std::vector<int>;
Numbers numbers(int count, int seed);
/// Counts of int that are injected, eager in one frame, eager in several, and sent by rendezvous.
inline constexpr int kCounts[] = {2, 250, 5001, 100'003};

}  // namespace weft::test::mpi
