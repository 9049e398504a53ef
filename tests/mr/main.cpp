#include <gtest/gtest.h>

#include "mr/conditions.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("WEFT_TEST_NO_PROCMAP_QUERY") != nullptr) weft::test::deny_procmap_query();
  return RUN_ALL_TESTS();
}
