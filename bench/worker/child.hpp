#pragma once

#include <sys/types.h>

#include <string>

namespace weft::bench {

/// Another copy of this program, with pipes to its standard input and output. It never outlives its parent.
class Child {
 public:
  enum class Errors { kInherited, kWithOutput };

  /// Runs the shell command "LAUNCHER THIS_PROGRAM ROLE [ARGUMENT]".
  Child(const std::string& launcher, const std::string& role, const std::string& argument, Errors errors);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Closes its input, and kills it if it does not then end by itself.
  ~Child();

  /// Gives it a moment to end by itself, then sends SIGTERM, on which MPI launchers clean up.
  void terminate() const;
  [[nodiscard]] int input() const { return input_; }
  [[nodiscard]] int output() const { return output_; }

 private:
  [[nodiscard]] bool ends_within(int milliseconds) const;

  pid_t pid_;
  int input_;
  int output_;
};

}  // namespace weft::bench
