#include "support/bytes.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

namespace weft::test {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

std::uint64_t word_at(std::size_t offset, std::uint64_t seed) {
  const std::uint64_t mixed = (offset + 1) * 0x9e3779b97f4a7c15 + seed * 0xd1342543de82ef95;
  return mixed ^ (mixed >> 29);
}

std::uint8_t* map_anonymous(void* address, std::size_t size, int flags) {
  void* mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (mapped == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return static_cast<std::uint8_t*>(mapped);
}

}  // namespace

void fill(Room room, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + kWord <= room.size(); offset += kWord) {
    const std::uint64_t word = word_at(offset, seed);
    std::memcpy(room.data() + offset, &word, kWord);
  }
  const std::uint64_t last = word_at(offset, seed);
  std::copy_n(reinterpret_cast<const std::uint8_t*>(&last), room.size() % kWord, room.data() + offset);
}

Buffer pattern(std::size_t size, std::uint64_t seed) {
  Buffer buffer(size);
  fill(buffer, seed);
  return buffer;
}

bool holds_pattern(View bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + kWord <= bytes.size(); offset += kWord) {
    const std::uint64_t word = word_at(offset, seed);
    if (std::memcmp(bytes.data() + offset, &word, kWord) != 0) return false;
  }
  const std::uint64_t last = word_at(offset, seed);
  return std::equal(bytes.data() + offset, bytes.data() + bytes.size(),
                    reinterpret_cast<const std::uint8_t*>(&last));
}

bool holds_only(View bytes, std::uint8_t value) {
  return std::all_of(bytes.begin(), bytes.end(), [value](std::uint8_t byte) { return byte == value; });
}

std::string difference(View actual, View expected) {
  using std::to_string;
  if (actual.size() != expected.size()) {
    return to_string(actual.size()) + " bytes instead of " + to_string(expected.size());
  }
  if (std::equal(actual.begin(), actual.end(), expected.begin())) return {};
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  return "byte " + to_string(got - actual.begin()) + " of " + to_string(actual.size()) + " is " +
         to_string(*got) + " instead of " + to_string(*wanted);
}

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Pages::Pages(std::size_t size) : room_(map_anonymous(nullptr, size, MAP_NORESERVE), size) {}

Pages::~Pages() { munmap(data(), size()); }

void Pages::replace() { map_anonymous(data(), size(), MAP_FIXED); }

void Pages::protect(std::size_t offset, std::size_t size, int protection) {
  if (mprotect(data() + offset, size, protection) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect");
  }
}

}  // namespace weft::test
