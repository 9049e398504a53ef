// fi_tagged(3).
#include <gtest/gtest.h>

#include "support/node.hpp"

namespace weft::test {

TEST(Tagged, MessagesOfEveryProtocolArrive) {
  Node a;
  Node b;
  for (const std::size_t size : {0 * KiB, 1 * KiB, 32 * KiB, 1 * MiB}) pass_message(a, b, size);
}

}  // namespace weft::test
