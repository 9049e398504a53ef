#include "segment.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <rdma/fi_errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.hpp"

namespace weft::shm {
namespace {

void grow(const Descriptor& file, std::size_t size) {
  // Past this limit ftruncate would not only fail, but kill the process with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    refuse(FI_ENOSPC, "shared memory needs {} bytes, but the file size limit (ulimit -f) is {}", size,
           limit.rlim_cur);
  }
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) throw_errno("growing shared memory");
}

Descriptor create_file() {
  Descriptor file(memfd_create("weft", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  grow(file, ring_offset(0));
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) throw_errno("sealing shared memory");
  return file;
}

}  // namespace

Mapping::Mapping(int segment, std::size_t offset, std::size_t size)
    : lead_(offset % static_cast<std::size_t>(getpagesize())), length_(lead_ + size) {
  void* const pages =
      mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_SHARED, segment, static_cast<off_t>(offset - lead_));
  if (pages == MAP_FAILED) throw_errno("mapping shared memory");
  pages_ = static_cast<std::byte*>(pages);
}

Mapping::~Mapping() {
  if (pages_ != nullptr) munmap(pages_, length_);
}

bool Mapping::extend(std::size_t size) noexcept {
  void* const pages = mremap(pages_, length_, lead_ + size, MREMAP_MAYMOVE);
  if (pages == MAP_FAILED) return false;
  pages_ = static_cast<std::byte*>(pages);
  length_ = lead_ + size;
  return true;
}

PeerSegment::PeerSegment(int segment, Slot slot) {
  // Touching a page past the end raises SIGBUS, and so can a huge page that is not to be had.
  const int seals = fcntl(segment, F_GET_SEALS);
  struct statfs system {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(segment, &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    refuse(FI_EIO, "its segment is not ordinary memory that is sealed against shrinking");
  }
  struct stat status {};
  if (fstat(segment, &status) != 0) throw_errno("fstat");
  if (static_cast<std::size_t>(status.st_size) < ring_offset(slot) + kSlotBytes) {
    refuse(FI_EIO, "its segment of {} bytes does not hold ring {}", status.st_size, slot);
  }
  front = Mapping(segment, 0, kPoolOffset);
  ring = Mapping(segment, ring_offset(slot), kSlotBytes);
}

Segment::Segment()
    : file_(std::make_shared<const Descriptor>(create_file())), front_(file_->get(), 0, ring_offset(0)) {}

Slot Segment::free_slot() {
  if (free_slots_.empty()) {
    free_slots_.reserve(std::bit_ceil(std::size_t{slots_} + 1));
    grow(*file_, ring_offset(slots_ + 1));
    free_slots_.push_back(slots_++);
  }
  return free_slots_.back();
}

Segment::OwnRing::OwnRing(Segment& segment)
    : segment_(segment),
      slot_(segment.free_slot()),
      mapping_(segment.file_->get(), ring_offset(slot_), kSlotBytes) {
  segment_.free_slots_.pop_back();
}

void Segment::OwnRing::recycle() noexcept {
  const bool zeroed = fallocate(segment_.file_->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                static_cast<off_t>(ring_offset(slot_)), kSlotBytes) == 0;
  if (zeroed) segment_.free_slots_.push_back(slot_);
}

}  // namespace weft::shm
