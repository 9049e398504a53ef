// Judges completions against what was asked for and what has gone wrong. Throws at the first violation.
#pragma once

#include <array>
#include <deque>

#include "support/node.hpp"

namespace weft::sim {

using test::Buffer;

inline constexpr int kMostNodes = 6;
inline constexpr int kAnyNode = -1;

/// An operation. Its number is its context, and the CQ data of its message.
struct Call {
  enum class Kind { send, receive, multi_receive, peek, write, read, atomic };

  [[nodiscard]] void* context() const { return reinterpret_cast<void*>(number); }
  [[nodiscard]] bool receives() const { return kind >= Kind::receive && kind <= Kind::peek; }
  [[nodiscard]] bool matches(const Call& message) const;

  Kind kind;
  int node;
  int peer;
  std::uint64_t flags = 0;
  std::size_t size = 0;
  bool tagged = false;
  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;
  /// Where it lands in the peer's region. Only a fenced read shares a place, with the write `follows`.
  std::size_t place = 0;
  const Call* follows = nullptr;
  /// One of the fi_inject calls, which has no completion.
  bool unattended = false;

  /// The operation's first byte is at `turn`, and it wraps round. So it takes a vector to describe it.
  Buffer memory;
  std::size_t turn = 0;

  std::size_t number = 0;
  /// The node's counts when it was made.
  std::size_t insertions = 0;
  std::size_t region_changes = 0;
  bool cancelled = false;
  bool done = false;
  int error = 0;
  /// The receive that took its message, and where in a multi-receive buffer. A refused call is its own taker.
  const Call* taker = nullptr;
  const void* taken_at = nullptr;
  /// For a peek with FI_CLAIM, and the receive that it turns into.
  const Call* claimed = nullptr;
};

/// What has happened to one node.
struct Fate {
  bool closed = false;
  bool killed = false;
  /// Whether a fault may have lost traffic with each other node.
  std::array<bool, kMostNodes> troubled{};
  /// How often it has inserted each address again.
  std::array<std::size_t, kMostNodes> insertions{};

  /// Its region.
  Buffer memory;
  /// Odd while the region is closed.
  std::size_t region_changes = 0;
};

class Checker {
 public:
  /// Numbers the call and fills its memory.
  Call& prepare(Call call);
  /// Takes what libfabric returned for the call that was prepared last.
  void posted(ssize_t result);
  void completed(int node, const test::Completion& completion);

  void trouble(int node, int other);
  void trouble_all(int node);

  /// Something that must still happen if every message is asked for, or null.
  [[nodiscard]] const Call* outstanding() const;
  /// For when all has completed and every message has been asked for.
  void conclude() const;

  [[noreturn]] static void violation(const Call& call, const std::string& what);

  std::deque<Call> calls;
  std::array<Fate, kMostNodes> fates;

 private:
  [[nodiscard]] bool excused(int node, int other) const;
  [[nodiscard]] bool excused(const Call& call, int error) const;
  [[nodiscard]] bool must_arrive(const Call& message) const;

  [[nodiscard]] test::View place_of(const Call& call) const;
  void received(Call& receive, const test::Completion& completion);
  void transmitted(const Call& call) const;
  void check_order(const Call& message) const;
};

}  // namespace weft::sim
