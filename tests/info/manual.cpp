#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "info/features.hpp"

namespace weft::test {
namespace {

TEST(Manual, HasTheTableOfFeaturesThatNegotiationUses) {
  std::string expected = "| Feature | frames | bulk | one_sided | What the framework does |\n";
  for (const Feature& feature : kFeatures) {
    expected.append("| ").append(feature.name).append(" | ");
    for (const Level level : {Level::frames, Level::bulk, Level::one_sided}) {
      expected.append(name_of(feature.supplier(level))).append(" | ");
    }
    expected.append(feature.otherwise).append(" |\n");
  }

  std::ifstream manual(WEFT_LINK_MANUAL);
  std::string table;
  for (std::string line; std::getline(manual, line) && (table.empty() || !line.empty());) {
    if (table.empty() ? line.starts_with("| Feature |") : !line.starts_with("|-")) table += line + "\n";
  }
  EXPECT_EQ(table, expected);
}

}  // namespace
}  // namespace weft::test
