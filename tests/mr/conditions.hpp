// Puts the test process in the conditions that the cache meets at some sites.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace weft::test {

/// From now on, system call `number` fails with `error` when its argument `index`, masked, equals `value`.
void deny_call(long number, int error, unsigned index = 0, std::uint32_t mask = 0, std::uint32_t value = 0);
/// From now on, the kernel seems too old to describe one mapping.
void deny_procmap_query();
/// Gives up root, if this process has it, and sets the locked-memory limit.
void become_ordinary_user(std::size_t locked_bytes);

/// Runs `body` in a new run of this program, in which nothing has been tried or logged yet.
void in_fresh_process(const std::function<void()>& body);

/// Sets a variable that is otherwise unset.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
};

/// Threads that each repeat `step` for as long as this exists. All have done it once when it is constructed.
class Background {
 public:
  Background(unsigned threads, const std::function<void()>& step);

 private:
  std::vector<std::jthread> threads_;
};

/// The threads of this process that have this name.
std::size_t threads_named(const std::string& name);
std::size_t mapping_count();

}  // namespace weft::test
