#pragma once

#include <array>
#include <vector>

#include "support/node.hpp"

namespace weft::test {

struct Shape {
  std::uint64_t ignore;
  bool directed;
};
/// Exact, any source, any value in the low half, and the protocol bits that MPICH always ignores.
inline constexpr std::array<Shape, 4> kShapes{
    {{0, true}, {0, false}, {0xffff'ffff, true}, {0x00c0'0000'0000'0000, true}}};

/// Receives that wait for their messages, or messages that wait for their receives.
class DeepQueue {
 public:
  struct Ends {
    Node& sender;
    Node& receiver;
    fi_addr_t to;
    fi_addr_t from;
  };

  DeepQueue(const Ends& ends, std::uint64_t depth, Shape shape, bool unexpected)
      : ends_(ends), got_(depth), shape_(shape), unexpected_(unexpected) {
    for (std::uint64_t index = 0; index < depth; ++index) unexpected ? send(index) : receive(index);
    if (unexpected) ends.receiver.await_unexpected((depth - 1) << 32);
  }

  void match_newest_first() {
    for (std::uint64_t index = got_.size(); index-- > 0;) unexpected_ ? receive(index) : send(index);
    for (std::uint64_t index = got_.size(); index-- > 0;) {
      if (ends_.receiver.next().op_context != &got_[index] || got_[index] != index)
        fail("the wrong message matched");
    }
  }

 private:
  void send(std::uint64_t index) const {
    POST(fi_tinject(ends_.sender.ep(), &index, sizeof index, ends_.to, index << 32));
  }
  void receive(std::uint64_t index) {
    POST(fi_trecv(ends_.receiver.ep(), &got_[index], sizeof index, nullptr,
                  shape_.directed ? ends_.from : FI_ADDR_UNSPEC, index << 32, shape_.ignore, &got_[index]));
  }

  const Ends ends_;
  std::vector<std::uint64_t> got_;
  const Shape shape_;
  const bool unexpected_;
};

}  // namespace weft::test
