#pragma once

#include <sys/types.h>

#include <functional>

namespace weft::doctor {

/// A forked process, which is killed if it still runs when this goes.
class Child {
 public:
  /// `body` returns the exit status.
  explicit Child(const std::function<int()>& body);
  Child(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t id() const noexcept { return id_; }
  /// Returns its status, as waitpid gives it.
  int wait() noexcept;

 private:
  pid_t id_;
};

}  // namespace weft::doctor
