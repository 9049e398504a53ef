// A second process, for cases in which one side is killed, stopped or on another host.
#pragma once

#include <sys/types.h>

#include "support/node.hpp"

namespace weft::test {

/// A conversation with another process, outside libfabric. Listening drives this thread's Nodes.
class Line {
 public:
  Line(int input, int output) : input_(input), output_(output) {}

  template <typename T>
  void say(const T& value) const {
    put({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }
  template <typename T>
  [[nodiscard]] T hear(Where where = Where()) const {
    T value{};
    get({reinterpret_cast<std::uint8_t*>(&value), sizeof value}, where);
    return value;
  }
  void signal() const { say('!'); }
  void await(Where where = Where()) const { static_cast<void>(hear<char>(where)); }

  /// Both sides call this. Returns the other side's address in the vector of `node`.
  fi_addr_t introduce(Node& node, Where where = Where()) const;
  /// Sleeps, and drives nothing, until the other side signals or hangs up.
  void sleep() const;

 protected:
  int input_;
  int output_;

 private:
  void put(View bytes) const;
  void get(Room room, Where where) const;
};

/// Killed when this is destroyed, or when the thread that made it ends.
class Child : public Line {
 public:
  /// Forks and runs `body`. The status is 1 if that throws or fails an expectation, and else 0.
  explicit Child(const std::function<void(const Line&)>& body);
  /// Runs a shell command. The line is its standard input and output.
  explicit Child(const std::string& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Each returns once the process is in the new state.
  void kill();
  void stop() const;
  void resume() const;
  /// Drives this thread's Nodes until the process ends. Returns its status, or 128 plus the signal.
  int join(Where where = Where());

 private:
  /// Returns true in the new process.
  bool start();

  pid_t pid_ = 0;
};

/// Returns 1 if `body` throws or fails an expectation, and else 0.
int status_of(const std::function<void()>& body);

}  // namespace weft::test
