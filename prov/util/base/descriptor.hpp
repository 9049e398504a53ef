#pragma once

#include <string_view>
#include <utility>

namespace weft {

/// Owns a file descriptor. A fork child closes its copy at once: otherwise a child would keep its parent's
/// sockets open, and peers would miss the parent's death.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of a call. If that is negative, throws errno with `action`.
  Descriptor(int descriptor, std::string_view action);
  Descriptor(Descriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const noexcept { return descriptor_; }
  explicit operator bool() const noexcept { return descriptor_ >= 0; }

  static void close_all_in_child() noexcept;

 private:
  int descriptor_ = -1;
};

/// A descriptor that is readable between raise() and clear().
class Signal {
 public:
  Signal();
  void raise() const noexcept;
  void clear() const noexcept;
  [[nodiscard]] int descriptor() const noexcept { return event_.get(); }

 private:
  Descriptor event_;
};

/// A descriptor that is readable while any member is.
class DescriptorSet {
 public:
  DescriptorSet();
  void add(int member) const;
  void remove(int member) const noexcept;
  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

 private:
  Descriptor epoll_;
};

}  // namespace weft
