#include "mr/releases.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <thread>

#include "support/fabric.hpp"

namespace weft::test {
namespace {

constexpr std::size_t kSize = kReleasedSize;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
/// MADV_DONTNEED_LOCKED, which older headers lack.
constexpr int kDiscardEvenIfLocked = 24;

void check(bool succeeded, Where where = Where()) {
  if (!succeeded) fail(std::strerror(errno), where);
}

Room middle_page(Room room) { return room.subspan(room.size() / 2, page_size()); }
void unmap(Room room) { check(munmap(room.data(), room.size()) == 0); }
void advise(Room room, int advice) { check(madvise(room.data(), room.size(), advice) == 0); }

void map_over(Room room, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1) {
  check(mmap(room.data(), room.size(), kReadWrite, flags | MAP_FIXED, file, 0) == room.data());
}

void move(Room from, Room to, int flags = 0) {
  check(mremap(from.data(), from.size(), to.size(), MREMAP_MAYMOVE | MREMAP_FIXED | flags, to.data()) ==
        to.data());
}

void around(const Transfer& transfer, Room room, const std::function<void()>& release) {
  transfer(room);
  transfer(room);
  release();
  transfer(room);
}

template <void (*release)(Room)>
void anonymous(const Transfer& transfer) {
  const Pages pages(kSize);
  around(transfer, pages.room(), [&] { release(pages.room()); });
}

void unmap_whole(Room room) {
  unmap(room);
  map_vacant(room);
}
void unmap_hole(Room room) { unmap_whole(middle_page(room)); }
void unmap_last_page(Room room) { unmap_whole(room.last(page_size())); }
void unmap_without_libc(Room room) {
  check(syscall(SYS_munmap, room.data(), room.size()) == 0);
  map_vacant(room);
}
void map_on_top(Room room) { map_over(middle_page(room)); }
void shrink(Room room) {
  check(mremap(room.data(), room.size(), room.size() / 2, 0) == room.data());
  map_vacant(room.subspan(room.size() / 2));
}
void shrink_and_regrow(Room room) {
  check(mremap(room.data(), room.size(), room.size() / 2, 0) == room.data());
  check(mremap(room.data(), room.size() / 2, room.size(), 0) == room.data());
}
void move_away(Room room) {
  const Pages elsewhere(room.size());
  move(room, elsewhere.room());
  map_vacant(room);
}
void move_away_keeping_the_mapping(Room room) {
  const Pages elsewhere(room.size());
  move(room, elsewhere.room(), MREMAP_DONTUNMAP);
}
void move_onto(Room room) {
  const Pages other(room.size());
  move(other.room(), room, MREMAP_DONTUNMAP);
}
void discard(Room room) { advise(middle_page(room), MADV_DONTNEED); }
void discard_locked(Room room) { advise(room, kDiscardEvenIfLocked); }
void discard_without_libc(Room room) {
  check(syscall(SYS_madvise, room.data(), room.size(), MADV_DONTNEED) == 0);
}
void attach_segment(Room room) { attach_segment_over(middle_page(room)); }
void attach_and_detach_segment(Room room) {
  attach_segment_over(room);
  check(shmdt(room.data()) == 0);
  map_vacant(room);
}

/// Watching the neighbour registers the new mapping, which must not make the old entry look sound.
void attach_segment_then_use_neighbour(const Transfer& transfer) {
  const Pages pages(2 * kSize);
  around(transfer, pages.room().first(kSize), [&] {
    attach_and_detach_segment(pages.room());
    transfer(pages.room().last(kSize));
  });
}

void attach_segment_then_move_watched_memory_in(const Transfer& transfer) {
  const Pages pages(kSize);
  const Pages other(kSize);
  transfer(other.room());
  around(transfer, pages.room(), [&] {
    attach_segment_over(pages.room());
    move(other.room(), pages.room(), MREMAP_DONTUNMAP);
  });
}

void attach_segment_in_second_mapping(const Transfer& transfer) {
  const Pages pages(kSize);
  advise(pages.room().last(kSize / 2), MADV_DONTDUMP);
  around(transfer, pages.room(), [&] { attach_segment_over(pages.room().last(page_size())); });
}

Room huge_page_in(const Pages& pages) {
  const auto address = reinterpret_cast<std::uintptr_t>(pages.data());
  return pages.room().subspan(-address % (2 * MiB), 2 * MiB);
}

void discard_inside_huge_page(const Transfer& transfer) {
  const Pages pages(4 * MiB);
  advise(huge_page_in(pages), MADV_HUGEPAGE);
  const Room room = huge_page_in(pages).first(kSize);
  around(transfer, room, [&] { discard(room); });
}

void discard_static_data(const Transfer& transfer) {
  alignas(64 * KiB) static std::array<std::uint8_t, kSize> zeroed;
  around(transfer, zeroed, [] { discard(zeroed); });
}

/// The block must come back at its old address, or the case would show nothing.
void free_and_allocate(const Transfer& transfer, std::size_t size) {
  auto* block = static_cast<std::uint8_t*>(std::malloc(size));
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  around(transfer, {block, kSize}, [&] {
    std::free(block);
    malloc_trim(0);
    block = static_cast<std::uint8_t*>(std::malloc(size));
    if (reinterpret_cast<std::uintptr_t>(block) != address) fail("malloc chose another address");
  });
  std::free(block);
}

void free_mapped_block(const Transfer& transfer) { free_and_allocate(transfer, 64 * MiB); }
void trim_heap(const Transfer& transfer) {
  mallopt(M_MMAP_THRESHOLD, 16 * MiB);
  mallopt(M_TRIM_THRESHOLD, MiB);
  free_and_allocate(transfer, 8 * MiB);
}
void trim_thread_heap(const Transfer& transfer) {
  std::exception_ptr failure;
  std::thread([&] {
    try {
      trim_heap(transfer);
    } catch (...) {
      failure = std::current_exception();
    }
  }).join();
  if (failure) std::rethrow_exception(failure);
}

void lower_break(const Transfer& transfer) {
  constexpr auto kStep = static_cast<std::intptr_t>(kSize);
  // Leaves malloc room enough that it does not move the break during the transfers.
  mallopt(M_MMAP_THRESHOLD, 16 * MiB);
  mallopt(M_TRIM_THRESHOLD, 64 * MiB);
  Buffer().reserve(15 * MiB);
  auto* const start = static_cast<std::uint8_t*>(sbrk(kStep));
  around(transfer, {start, kSize}, [&] {
    if (sbrk(-kStep) != start + kSize || sbrk(kStep) != start) fail("malloc moved the break");
  });
  if (sbrk(0) == start + kSize) sbrk(-kStep);
}

/// glibc keeps the stack of a thread that has ended, discards its pages, and gives it to the next thread.
void end_thread(const Transfer& transfer) {
  std::array<std::uintptr_t, 2> addresses{};
  for (std::uintptr_t& address : addresses) {
    std::thread([&] {
      std::array<std::uint8_t, kSize> on_stack;
      address = reinterpret_cast<std::uintptr_t>(on_stack.data());
      transfer(on_stack);
    }).join();
  }
  if (addresses[0] != addresses[1]) fail("the second thread had another stack");
}

class File {
 public:
  explicit File(long descriptor) : descriptor_(static_cast<int>(descriptor)) { check(descriptor >= 0); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }
  [[nodiscard]] int get() const { return descriptor_; }

 private:
  int descriptor_;
};

void truncate_and_extend(int file) { check(ftruncate(file, 0) == 0 && ftruncate(file, kSize) == 0); }
void punch_hole(int file) {
  check(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kSize) == 0);
}

template <int sharing, void (*release)(int)>
void mapped_file(const Transfer& transfer) {
  const File file(memfd_create("released", MFD_CLOEXEC));
  truncate_and_extend(file.get());
  const Pages pages(kSize);
  map_over(pages.room(), sharing, file.get());
  around(transfer, pages.room(), [&] { release(file.get()); });
}

void truncate_file_behind_anonymous_memory(const Transfer& transfer) {
  const File file(memfd_create("released", MFD_CLOEXEC));
  truncate_and_extend(file.get());
  const Pages pages(kSize);
  map_over(pages.room().last(page_size()), MAP_SHARED, file.get());
  around(transfer, pages.room(), [&] { truncate_and_extend(file.get()); });
}

void remove_through_alias(const Transfer& transfer) {
  const Pages pages(kSize);
  const Pages alias(kSize);
  map_over(pages.room(), MAP_SHARED | MAP_ANONYMOUS);
  check(mremap(pages.data(), 0, kSize, MREMAP_MAYMOVE | MREMAP_FIXED, alias.data()) == alias.data());
  around(transfer, pages.room(), [&] { advise(alias.room(), MADV_REMOVE); });
}

void remap_file(const Transfer& transfer) {
  const Pages pages(2 * kSize);
  map_over(pages.room(), MAP_SHARED | MAP_ANONYMOUS);
  around(transfer, pages.room().first(kSize),
         [&] { check(remap_file_pages(pages.data(), kSize, 0, kSize / page_size(), 0) == 0); });
}

void detach_segment(const Transfer& transfer) {
  const Pages pages(kSize);
  attach_segment_over(pages.room());
  around(transfer, pages.room(), [&] {
    check(shmdt(pages.data()) == 0);
    attach_segment_over(pages.room());
  });
}

void discard_initialised_data(const Transfer& transfer) {
  alignas(4 * KiB) static std::array<std::uint8_t, kSize> initialised{1};
  const auto address = reinterpret_cast<std::uintptr_t>(initialised.data());
  around(transfer, initialised,
         [&] { advise(Room(initialised).subspan(-address % page_size(), page_size()), MADV_DONTNEED); });
}

void discard_under_another_userfaultfd(const Transfer& transfer) {
  const Pages pages(kSize);
  const File other(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api handshake{.api = UFFD_API};
  uffdio_register claim{.range = {reinterpret_cast<std::uintptr_t>(pages.data()), kSize},
                        .mode = UFFDIO_REGISTER_MODE_WP};
  check(ioctl(other.get(), UFFDIO_API, &handshake) == 0 && ioctl(other.get(), UFFDIO_REGISTER, &claim) == 0);
  around(transfer, pages.room(), [&] { discard(pages.room()); });
}

}  // namespace

void map_vacant(Room room) {
  check(mmap(room.data(), room.size(), kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
             0) == room.data());
}

void attach_segment_over(Room room) {
  const int segment = shmget(IPC_PRIVATE, room.size(), 0600);
  const bool attached = shmat(segment, room.data(), SHM_REMAP) == room.data();
  shmctl(segment, IPC_RMID, nullptr);
  check(attached);
}

std::vector<Release> releases_by_system_call() {
  return {{"Unmap", anonymous<unmap_whole>},
          {"UnmapHole", anonymous<unmap_hole>},
          {"UnmapLastPage", anonymous<unmap_last_page>},
          {"UnmapWithoutLibc", anonymous<unmap_without_libc>},
          {"MapOnTop", anonymous<map_on_top>},
          {"Shrink", anonymous<shrink>},
          {"ShrinkAndRegrow", anonymous<shrink_and_regrow>},
          {"MoveAway", anonymous<move_away>},
          {"MoveAwayKeepingTheMapping", anonymous<move_away_keeping_the_mapping>},
          {"MoveOnto", anonymous<move_onto>},
          {"Discard", anonymous<discard>},
          {"DiscardLocked", anonymous<discard_locked>},
          {"DiscardWithoutLibc", anonymous<discard_without_libc>},
          {"DiscardInsideHugePage", discard_inside_huge_page},
          {"DiscardStaticData", discard_static_data},
          {"AttachSegment", anonymous<attach_segment>},
          {"AttachAndDetachSegment", anonymous<attach_and_detach_segment>},
          {"AttachSegmentThenUseNeighbour", attach_segment_then_use_neighbour},
          {"AttachSegmentThenMoveWatchedMemoryIn", attach_segment_then_move_watched_memory_in},
          {"AttachSegmentInSecondMapping", attach_segment_in_second_mapping}};
}

std::vector<Release> releases_by_libc() {
  return {{"FreeMappedBlock", free_mapped_block},
          {"TrimHeap", trim_heap},
          {"TrimThreadHeap", trim_thread_heap},
          {"LowerBreak", lower_break},
          {"EndThread", end_thread}};
}

std::vector<Release> releases_of_unwatchable_memory() {
  return {{"TruncateSharedFile", mapped_file<MAP_SHARED, truncate_and_extend>},
          {"TruncatePrivateFile", mapped_file<MAP_PRIVATE, truncate_and_extend>},
          {"PunchHole", mapped_file<MAP_SHARED, punch_hole>},
          {"TruncateFileBehindAnonymousMemory", truncate_file_behind_anonymous_memory},
          {"RemoveThroughAlias", remove_through_alias},
          {"RemapFile", remap_file},
          {"DetachSegment", detach_segment},
          {"DiscardInitialisedData", discard_initialised_data},
          {"DiscardUnderAnotherUserfaultfd", discard_under_another_userfaultfd}};
}

std::vector<Release> all_releases() {
  std::vector<Release> all = releases_by_system_call();
  for (const auto& more : {releases_by_libc(), releases_of_unwatchable_memory()}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

}  // namespace weft::test
