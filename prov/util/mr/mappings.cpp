#include "mr/mappings.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>

#include "fi/diagnostics.hpp"

namespace weft {
namespace {

/// Checking a watch costs a system call for each of its mappings.
constexpr std::size_t kMostMappings = 64;

/// Linux's struct procmap_query, which older headers lack.
struct MappingQuery {
  std::uint64_t size = sizeof(MappingQuery);
  std::uint64_t query_flags = 0;
  std::uint64_t address = 0;
  std::uint64_t start = 0, end = 0, flags = 0, page_size = 0, offset = 0, inode = 0;
  std::uint32_t device_major = 0, device_minor = 0, name_size = 0, build_id_size = 0;
  std::uint64_t name = 0, build_id = 0;
};
static_assert(sizeof(MappingQuery) == 104);
constexpr unsigned long kProcmapQuery = _IOWR('f', 17, MappingQuery);
constexpr std::uint64_t kReadable = 1, kWritable = 2, kShared = 8;

std::optional<Mapping> parse(const char* line) {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  std::array<char, 4> rights{};
  unsigned major = 0;
  unsigned minor = 0;
  std::uint64_t inode = 0;
  if (std::sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4c %*x %x:%x %" SCNu64, &start, &end, rights.data(),
                  &major, &minor, &inode) != 6) {
    return std::nullopt;
  }
  return Mapping{.range = {start, end - start},
                 .readable = rights[0] == 'r',
                 .writable = rights[1] == 'w',
                 .private_anonymous = rights[3] == 'p' && (major | minor | inode) == 0};
}

}  // namespace

std::size_t page_size() noexcept { return static_cast<std::size_t>(getpagesize()); }

std::optional<MemoryRange> whole_pages(MemoryRange range) noexcept {
  const std::uintptr_t mask = page_size() - 1;
  const std::uintptr_t start = range.start & ~mask;
  const std::uintptr_t end = (range.end() + mask) & ~mask;
  if (range.end() <= range.start || end < range.end()) return std::nullopt;
  return MemoryRange{start, end - start};
}

Mappings::Mappings()
    : maps_(open("/proc/self/maps", O_RDONLY | O_CLOEXEC), "opening /proc/self/maps"),
      indexed_(query(reinterpret_cast<std::uintptr_t>(this)).has_value()) {}

MappingList Mappings::watchable(MemoryRange range, bool writable) const {
  MappingList found;
  std::uintptr_t next = range.start;
  const auto take = [&](const Mapping& mapping) {
    if (mapping.range.end() <= next) return true;
    if (mapping.range.start > next || !mapping.private_anonymous || !mapping.readable ||
        (writable && !mapping.writable) || found.size() == kMostMappings) {
      return false;
    }
    found.push_back(mapping);
    next = mapping.range.end();
    return next < range.end();
  };
  if (indexed_) {
    for (std::optional<Mapping> mapping = query(next); mapping && take(*mapping);) mapping = query(next);
  } else {
    scan(take);
  }
  if (next < range.end()) found.clear();
  return found;
}

void Mappings::scan(const std::function<bool(const Mapping&)>& visit) const {
  std::array<char, 4096> block;
  std::array<char, 128> line;  // enough for all but the name
  std::size_t length = 0;
  for (off_t offset = 0;;) {
    const ssize_t count = pread(maps_.get(), block.data(), block.size(), offset);
    if (count <= 0) return;
    offset += count;
    for (const char letter : std::string_view(block.data(), static_cast<std::size_t>(count))) {
      if (letter != '\n') {
        if (length + 1 < line.size()) line[length++] = letter;
        continue;
      }
      line[std::exchange(length, 0)] = '\0';
      const std::optional<Mapping> mapping = parse(line.data());
      if (!mapping || !visit(*mapping)) return;
    }
  }
}

std::optional<Mapping> Mappings::query(std::uintptr_t address) const noexcept {
  MappingQuery answer{.address = address};
  if (ioctl(maps_.get(), kProcmapQuery, &answer) != 0) return std::nullopt;
  const bool has_file = (answer.device_major | answer.device_minor | answer.inode) != 0;
  return Mapping{.range = {answer.start, answer.end - answer.start},
                 .readable = (answer.flags & kReadable) != 0,
                 .writable = (answer.flags & kWritable) != 0,
                 .private_anonymous = (answer.flags & kShared) == 0 && !has_file};
}

ScratchPage::ScratchPage()
    : page_(mmap(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                 0)) {
  if (page_ == MAP_FAILED) throw_errno("mmap");
}

ScratchPage::~ScratchPage() { munmap(page_, page_size()); }

void ScratchPage::replace() const noexcept {
  static_cast<void>(mmap(page_, page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

}  // namespace weft
