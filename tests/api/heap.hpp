// The heap memory for which the provider under test answers.
#pragma once

#include <cstddef>

namespace weft::test {

/// While this exists, it tells what libfabric's own code allocates from the rest. One at a time.
class HeapMeter {
 public:
  HeapMeter();
  HeapMeter(const HeapMeter&) = delete;
  HeapMeter& operator=(const HeapMeter&) = delete;
  ~HeapMeter();

  /// Over the core link, what libfabric's built-in providers have allocated since and still hold; else zero.
  /// tcp and net lose memory for each connection that they accept, and ofi_rxm grows pools when it likes.
  [[nodiscard]] std::size_t below() const;
  /// heap_bytes() without that.
  [[nodiscard]] std::size_t bytes() const;

 private:
  std::size_t earlier_;
};

}  // namespace weft::test
