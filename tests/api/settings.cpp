// Statistics, the stall report, and settings that make no sense.
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "api/suite.hpp"
#include "fi/weft_ext.h"

namespace weft::test {
namespace {

class Statistics : public Pair {
 protected:
  static std::uint64_t on_link(const Node& node, const std::string& figure) {
    return node.statistic("links." + link_name() + "." + figure);
  }
};

TEST_F(Statistics, MessagesAreCountedByLinkAndProtocol) {
  for (const std::size_t size : {std::size_t{8}, kEager, kLarge}) pass_message(a, b, size);
  pass_message(a, a);
  EXPECT_EQ(on_link(a, "eager_messages"), 2U);
  EXPECT_EQ(on_link(a, "eager_bytes"), 8 + kEager);
  EXPECT_EQ(on_link(a, "rendezvous_messages"), 1U);
  EXPECT_EQ(on_link(a, "rendezvous_bytes"), kLarge);
  EXPECT_EQ(on_link(a, "received_messages"), 0U);
  EXPECT_EQ(on_link(b, "received_messages"), 3U);
  EXPECT_LE(on_link(b, "zero_copy_bytes"), kLarge);
  EXPECT_EQ(a.statistic("links.self.received_messages"), 1U);
}

TEST_F(Statistics, EachRmaOperationTakesOnePathOrTheOther) {
  Buffer memory(kMedium);
  Buffer local(kMedium);
  const Region region = b.expose(memory);
  a.done(a.write(to_b, local, region.start));
  a.done(a.read(to_b, local, region.start));
  a.done(a.write(to_b, local, region.start));
  a.fetch_add(to_b, region.start, 1);
  EXPECT_EQ(on_link(a, "target_rma_operations") + on_link(a, "native_rma_operations"), 3U);
  EXPECT_EQ(on_link(a, "target_rma_bytes") + on_link(a, "native_rma_bytes"), 3 * kMedium);
  EXPECT_EQ(on_link(a, "atomic_operations"), 1U);
}

TEST_F(Statistics, UnknownFigureIsRefused) {
  void* ops = nullptr;
  must(fi_open_ops(&a.ep()->fid, FI_WEFT_STATS_OPS, 0, &ops, nullptr));
  std::uint64_t value = 0;
  for (const char* name : {"", "links", "links.none.eager_bytes", "cache_hit"}) {
    EXPECT_EQ(static_cast<fi_weft_ops_stats*>(ops)->get(a.ep(), name, &value), -FI_ENOENT) << name;
  }
}

TEST_F(Statistics, ClosingAppendsALineOfJsonWithTheSameFigures) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  const std::string path = "/proc/self/fd/" + std::to_string(fileno(file.get()));
  const ScopedSetting setting("STATS", path);
  std::array<Node, 2> nodes;
  pass_message(nodes[0], nodes[1], kLarge);
  pass_message(nodes[0], nodes[1], kEager);
  std::ifstream lines(path);
  for (Node& node : nodes) {
    const std::uint64_t sent = on_link(node, "rendezvous_bytes");
    const std::uint64_t received = on_link(node, "received_messages");
    node.close();
    std::string line;
    ASSERT_TRUE(std::getline(lines, line));
    const auto report = nlohmann::json::parse(line);
    const auto& link = report.at("links").at(link_name());
    EXPECT_EQ(link.at("rendezvous_bytes").get<std::uint64_t>(), sent);
    EXPECT_EQ(link.at("received_messages").get<std::uint64_t>(), received);
    for (const char* name : {"deepest_posted", "deepest_unexpected", "cache_hits", "cache_misses",
                             "cache_invalidations", "cache_evictions", "pinned_bytes"}) {
      EXPECT_TRUE(report.at(name).is_number_unsigned()) << name;
    }
  }
  EXPECT_EQ(lines.peek(), EOF);
}

TEST_F(Statistics, FileThatCannotBeWrittenIsNamedInTheLog) {
  const ScopedSetting setting("STATS", "/proc/no/such/file");
  const Warnings warnings;
  Node().close();
  EXPECT_EQ(warnings.containing("/proc/no/such/file").size(), 1U);
}

TEST(Stall, IsReportedOnceWithTheOldestTagsAndAnIdleEndpointStaysSilent) {
  Node sender;
  const ScopedSetting stall("STALL", "1");
  Node stuck;
  const Node idle;
  const Warnings warnings;
  pass_message(sender, stuck);  // a slow set-up would be a stall of its own
  stuck.trecv({}, 0xabc123, 0, stuck.peer(sender));
  sender.done(sender.tsend(sender.peer(stuck), {}, 0xdef456));
  drive_until([&] { return !warnings.containing("abc123").empty(); });
  drive_for(1100ms);
  EXPECT_EQ(warnings.containing("def456").size(), 1U);
  EXPECT_EQ(warnings.containing("").size(), 1U);
}

TEST(Settings, BadValueIsRefusedAndNamed) {
  const std::vector<std::pair<std::string, std::string>> settings{
      {"LINKS", "carrier-pigeon"},  {"PROGRESS", "sometimes"}, {"PEER_TIMEOUT", "soon"}, {"STALL", "-1"},
      {"UNEXPECTED_BUDGET", "12Q"}, {"MAX_TRANSFER", "0"},     {"MR_MONITOR", "guess"}};
  for (const auto& [name, value] : settings) {
    SCOPED_TRACE(name);
    const ScopedSetting setting(name, value);
    const Warnings warnings;
    EXPECT_THROW(Node(), std::runtime_error);
    const std::vector<std::string> lines = warnings.containing(setting_variable(name));
    ASSERT_FALSE(lines.empty());
    EXPECT_NE(lines[0].find(value), std::string::npos) << lines[0];
  }
}

}  // namespace
}  // namespace weft::test
