#include "worker/buffer.hpp"

#include <sys/mman.h>

#include <cstring>

#include "worker/protocol.hpp"

namespace weft::bench {
namespace {
constexpr std::size_t kWord = sizeof(std::uint64_t);
}

void require(bool condition, const char* complaint) {
  if (!condition) throw std::runtime_error(complaint);
}

void Unmap::operator()(void* address) const { munmap(address, length); }

Mapping map_memory(std::size_t length, int descriptor) {
  const int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* const address = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  check_errno(address == MAP_FAILED ? -1 : 0, "mmap");
  return {address, Unmap{length}};
}

Buffer::Buffer(std::size_t size, std::size_t offset)
    : pages_(map_memory(std::max(size + offset, kWord))),
      data_(static_cast<std::byte*>(pages_.get()) + offset),
      size_(size) {}

std::uint64_t Buffer::word(std::size_t index) const {
  std::uint64_t value;
  std::memcpy(&value, data_ + index * kWord, kWord);
  return value;
}

std::uint64_t Buffer::pattern_word(std::uint64_t pattern, std::size_t index) {
  return (pattern + index * 0x9e3779b97f4a7c15U) | 0x0101010101010101U;
}

void Buffer::fill(std::uint64_t pattern) {
  // Locals, or each store could be to a member and the loop would not vectorise.
  std::byte* const data = data_;
  const std::size_t words = size_ / kWord;
  for (std::size_t i = 0; i < words; ++i) {
    const std::uint64_t value = pattern_word(pattern, i);
    std::memcpy(data + i * kWord, &value, kWord);
  }
  const std::uint64_t last = pattern_word(pattern, words);
  std::memcpy(data + words * kWord, &last, size_ % kWord);
}

bool Buffer::holds(std::uint64_t pattern) const {
  const std::size_t words = size_ / kWord;
  std::uint64_t difference = 0;
  for (std::size_t i = 0; i < words; ++i) difference |= word(i) ^ pattern_word(pattern, i);
  const std::uint64_t last = pattern_word(pattern, words);
  return difference == 0 && std::memcmp(data_ + words * kWord, &last, size_ % kWord) == 0;
}

void Buffer::clear() { std::memset(data_, 0, size_); }

void Buffer::clear_ends() {
  if (size_ != 0) data_[0] = data_[size_ - 1] = std::byte{0};
}

}  // namespace weft::bench
