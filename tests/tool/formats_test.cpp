#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "fabric/topology.hpp"
#include "samples.hpp"

namespace weft::fabric {
namespace {

std::string topology() { return sample("small.topo"); }

std::string load_error(const std::string& contents) {
  return error_of([&] { load(contents); });
}

std::string utf16(std::string_view ascii) {
  std::string result = "\xff\xfe";
  for (const char letter : ascii) result.append({letter, '\0'});
  return result;
}

TEST(Snapshot, VersionOneStaysReadable) {
  const Fabric fabric = load(sample("version1.weft"));
  ASSERT_EQ(fabric.nodes().size(), 5U);
  EXPECT_EQ(fabric.unanswered_ports(), 1U);

  const Node& left = *fabric.find(0x0002c90200000010);
  EXPECT_EQ(left.kind, Kind::kSwitch);
  EXPECT_EQ(left.port_count, 6);
  EXPECT_EQ(left.vendor, 0x2c9U);
  EXPECT_EQ(left.device, 0xcb20);
  EXPECT_EQ(left.system_guid, left.guid + 3);
  EXPECT_EQ(left.enhanced_port0, true);
  EXPECT_EQ(left.address(3).lid, 1);
  EXPECT_EQ(left.port(1)->external_number, 11);
  EXPECT_EQ(left.port(4)->far->description, "right");
  EXPECT_EQ(kStateNames[left.port(5)->state], "down");
  EXPECT_EQ(fabric.blocks().at(left.switch_info)[0], 0xc0);
  EXPECT_EQ(fabric.blocks().at(left.port(0)->info)[63], 0xff);

  const Node& host = *left.port(1)->far;
  EXPECT_EQ(host.description, "a \"#1\" \\ <\xff>");
  EXPECT_EQ(host.system_guid, host.guid - 8);
  EXPECT_EQ(host.port(1)->guid, host.guid + 1);
  EXPECT_EQ(host.port(2)->guid, 0x0002c90300009999U);
  EXPECT_EQ(host.port(2)->lmc, 1);
  EXPECT_EQ(host.port(2)->rate.word(), "4xQDR?");
  EXPECT_FALSE(left.port(2)->far->port(1)->lid);
  EXPECT_EQ(fabric.nodes().back().kind, Kind::kRouter);
  EXPECT_EQ(fabric.nodes().back().port(1)->rate.word(), "W32xEXT64");
}

TEST(Snapshot, KeepsEveryFieldOfEveryLine) {
  const std::string original = sample("version1.weft"), written = snapshot_of(original);
  for (Scanner line("", original); line.next_line();) {
    const std::string_view fields = line.rest().substr(0, line.rest().find("  #"));
    EXPECT_TRUE(line.done() || written.find(fields) != std::string::npos) << fields;
  }
  EXPECT_EQ(snapshot_of(written), written);
  EXPECT_NE(written.find("# partial"), std::string::npos);
}

TEST(Snapshot, ALaterVersionIsRefusedByNumber) {
  EXPECT_EQ(load_error(edited(sample("version1.weft"), "weft-fabric 1", "weft-fabric 2")),
            "file:1: the snapshot has version 2, and this weft reads only version 1");
}

TEST(Snapshot, AnyDescriptionSurvivesAndIsWrittenAsText) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Node> nodes{{.guid = 1}};
    for (int length = 0; length < 64; ++length) nodes[0].description += static_cast<char>(1 + random() % 255);
    const Fabric fabric("", nodes, Fabric::Ends::kBoth);
    const std::string written = write_snapshot(fabric, {}), one_line = edited(written, "\n", " ");
    EXPECT_EQ(printable(one_line), one_line);
    EXPECT_EQ(load(written).nodes()[0].description, nodes[0].description);
  }
  EXPECT_EQ(printable("\xc3\xa9 \xc3 \xc0\xaf \xed\xa0\x80 \xc2\x9b \x1b"),
            "\xc3\xa9 \\xc3 \\xc0\\xaf \\xed\\xa0\\x80 \\xc2\\x9b \\x1b");
}

TEST(Topology, IsWrittenAsIbnetdiscoverWritesItButSorted) {
  const std::string original = topology(), written = write_topology(load(original), {});
  EXPECT_EQ(written.size() - written.find("vendid"), original.size() - original.find("vendid"));
  for (std::size_t at = original.find("vendid"); at != std::string::npos;
       at = original.find("vendid", at + 1))
    EXPECT_NE(written.find(original.substr(at, original.find("\n\n", at) - at)), std::string::npos);
  EXPECT_LT(written.find("switchguid=0x2c90200000010"), written.find("switchguid=0x2c90200000020"));
  EXPECT_LT(written.find("caguid=0x2c90300000c00"), written.find("rtguid="));
}

TEST(Topology, DescriptionsMayHoldQuotesAndHashes) {
  const Fabric fabric = load(edited(topology(), "left", R"(a" lid 3 # "<b>)"));
  EXPECT_EQ(fabric.nodes()[0].description, R"(a" lid 3 # "<b>)");
  EXPECT_EQ(fabric.nodes()[0].address(0).lid, 1);
}

TEST(Topology, OldVersionsLoadWithTheRestUnknown) {
  const Fabric fabric = load(
      "switchguid=0x10\nSwitch 8 \"S-0000000000000010\"  # Old Switch port 0 lid 6\n"
      "[2] \"H-0000000000000020\"[1]\n\n"
      "hcaguids=0x20\nHca 2 \"H-0000000000000020\"  # Old Adapter\n[1] \"S-0000000000000010\"[2]  # lid 16 "
      "lmc 1\n");
  EXPECT_EQ(write_snapshot(fabric, {}),
            "weft-fabric 1\n\nswitch 0x0000000000000010 \"Old Switch\" ports=8\n  port 0 lid=6\n"
            "  port 2  # \"Old Adapter\"[1]\n\nadapter 0x0000000000000020 \"Old Adapter\" ports=2\n"
            "  port 1 to=0x0000000000000010:2 lid=16 lmc=1  # \"Old Switch\"[2]\n\nend\n");
}

TEST(Topology, ChassisGroupsAndFullInformationLoad) {
  std::string grouped = edited(topology(), "4xEDR", "4xEDR s=4 w=2 v=4");
  grouped = edited(grouped, "a01\n", "a01\n\nChassis 1 (guid 0x20)\nHostname: x\n\n# Spine Nodes\n");
  grouped =
      edited(grouped, "\nvendid=0x2c9\ndevid=0x1003", "\nNon-Chassis Nodes\n\nvendid=0x2c9\ndevid=0x1003");
  grouped = edited(grouped, "(2c90200000020)", "(2c90200000020)\t# ISR9288 Line 1 Chip 2");
  EXPECT_EQ(snapshot_of(grouped), snapshot_of(topology()));
  grouped = edited(edited(grouped, "[3]\t\"S", "[3][ext 7]\t\"S"), "[3]\t\t", "[3][ext 7]\t\t");
  EXPECT_EQ(load(grouped).nodes()[0].port(3)->external_number, 7);
}

TEST(Topology, AWidthWithoutANameIsTakenFromItsCode) {
  EXPECT_EQ(load(edited(topology(), "4xEDR", "??GDR s=4 w=32 v=4")).nodes()[0].port(1)->rate.word(),
            "W32xGDR");
}

TEST(Topology, TimeOutsAboveTheDataMarkTheirPorts) {
  const Fabric fabric = load(
      "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,3,5 Attr 0x11:0) bad status 110; Connection "
      "timed out\n"
      "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1 Attr 0x15:6) bad status 110; Connection timed "
      "out\n" +
      topology());
  EXPECT_EQ(fabric.unanswered_ports(), 2U);
  EXPECT_TRUE(fabric.nodes()[0].port(6)->unanswered);
  EXPECT_TRUE(fabric.nodes()[1].port(5)->unanswered);
  EXPECT_EQ(load(write_topology(fabric, {})).unanswered_ports(), 2U);
}

TEST(Files, LoadAsPeopleKeepThem) {
  for (const std::string& clean : {topology(), snapshot_of(topology())}) {
    const std::string spaced = edited(clean, clean == topology() ? "\t" : "  ", "       ");
    for (const std::string& kept :
         {edited(clean, "\n", "\r\n"), "\xef\xbb\xbf" + clean, edited(clean, "\n", "\r"),
          edited(clean, "2c9", "\x1b[01;31m\x1b[K2c9\x1b[m"), utf16(edited(clean, "\n", "\r\n")), spaced,
          edited(clean, "\n", "  \n   "), clean.substr(0, clean.size() - 1),
          edited(edited(edited(clean, "2c9", "2C9"), "0x", "0X"), "0a00", "0A00"),
          "[root@head ~]# ibnetdiscover\nibwarn: [17] mad_rpc: _do_madrpc failed\n[1] 4242\n" + clean})
      EXPECT_EQ(snapshot_of(kept), snapshot_of(clean)) << kept;
  }
}

TEST(Files, OrderOfRecordsDoesNotMatter) {
  std::mt19937 random(2);
  for (const std::string& clean : {topology(), snapshot_of(topology())}) {
    std::vector<std::string> parts;
    for (std::size_t at = 0, end = 0; end != std::string::npos; at = end + 2) {
      end = clean.find("\n\n", at);
      parts.push_back(clean.substr(at, end - at) + "\n\n");
    }
    for (int round = 0; round < 20; ++round) {
      std::shuffle(parts.begin() + 1, parts.end() - (clean == topology() ? 0 : 1), random);
      EXPECT_EQ(snapshot_of(std::accumulate(parts.begin(), parts.end(), std::string())), snapshot_of(clean));
    }
  }
}

TEST(Files, NoCutPassesForAFabric) {
  for (const std::string& whole : {topology(), sample("version1.weft")}) {
    for (std::size_t length = 0; length + 1 < whole.size(); ++length) {
      const std::string error = load_error(whole.substr(0, length));
      EXPECT_TRUE(error.starts_with("file:") && std::isdigit(error[5]) != 0) << length << ": " << error;
    }
  }
}

TEST(Files, MistakesAreNamedWithTheirLine) {
  const std::string text = topology(), snapshot = sample("version1.weft");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "file:1: the file is empty"},
      {"hello\nworld\n", "file:2: found neither"},
      {text.substr(text.find("[1]")), "file:1: a port comes before any node"},
      {text + text, "file:72: node 0x0002c90200000010 is listed twice"},
      {edited(text, "[4]\t\"S-0002c90200000010\"", "[9]\t\"S-0002c90200000010\""),
       "file:14: node 0x0002c90200000020 has no port 9"},
      {edited(text, "[4]\t\"S-0002c90200000010\"", "[3]\t\"S-0002c90200000010\""),
       "file:14: port 3 of node 0x0002c90200000020 is listed twice"},
      {edited(text, "lid 14 lmc", "lid 70000 lmc"), "file:31: 70000 is too large for a LID"},
      {edited(text, "rtguid=0x2", "rtguid=0x3"), "file:30: node 0x0002c90400000d00 follows a line"},
      {edited(text, "devid=0x1003", "oops"), "file:48: expected a node or a port, found 'oops'"},
      {edited(snapshot, "lid=9", "lid=9 lid=9"), "file:28: 'lid=' is given twice"},
      {edited(snapshot, "lid=9", "lud=9"), "file:28: expected a field that a port can have, found 'lud=9"},
      {edited(snapshot, "10:2", "10:1"),
       "file:25: port 1 of node 0x0002c90300000200 leads to port 1 of node 0x0002c90200000010, which is "
       "cabled"},
      {edited(snapshot, "10:2", "11:2"),
       "file:25: port 1 of node 0x0002c90300000200 leads to port 2 of node 0x0002c90200000011, which is not "
       "listed"},
      {edited(snapshot, "block 0000000b", "block 0000000d"), "file:4: block 0000000b is not listed"},
      {snapshot + "port 1\n", "file:34: expected nothing after 'end'"},
      {utf16(text) + "x", "file:53: the UTF-16 text is invalid or cut off"},
  };
  for (const auto& [contents, error] : cases) EXPECT_EQ(load_error(contents).substr(0, error.size()), error);
}

TEST(Files, TheNodeLimitIsEnforced) {
  std::vector<Node> nodes;
  nodes.reserve(kMaxNodes);
  nodes.resize(kMaxNodes - 1);
  const Scanner line("file", "");
  line.add_node(nodes, Kind::kAdapter);
  EXPECT_EQ(error_of([&] { line.add_node(nodes, Kind::kAdapter); }),
            "file:1: more than 1000000 nodes, which is the limit");
}

TEST(NameMap, TakesEachSpellingAndKeepsTheFirstOfTwo) {
  const Names names("map",
                    "$ cat map\r\n# c\r\n0x10 \"a # b\" # c\r\n32\tplain name # c\n0000000000000A30 "
                    "\"hex\"\n0X10 \"again\"\n");
  EXPECT_EQ(names.of({.guid = 0x10}), "a # b");
  EXPECT_EQ(names.of({.guid = 0x20}), "plain name");
  EXPECT_EQ(names.of({.guid = 0xa30}), "hex");
  EXPECT_EQ(names.of({.guid = 0x40, .description = "own"}), "own");
  EXPECT_EQ(names.warnings(),
            (std::vector<std::string>{"map:6: 0x0000000000000010 already has a name on line 3, which is kept",
                                      "map:1: text before the first GUID is ignored"}));
}

TEST(NameMap, MistakesAreNamedWithTheirLine) {
  const auto error = [](const char* contents) { return error_of([&] { Names("map", contents); }); };
  EXPECT_EQ(error(""), "map:1: the file is empty");
  EXPECT_EQ(error("#\nleaf 0x10\n"), "map:2: expected a GUID, found 'leaf 0x10'");
  EXPECT_EQ(error("0x1 a\n0x1g b\n"), "map:2: expected a blank after the GUID, found 'g b'");
  EXPECT_EQ(error("0x1 \"a"), "map:1: the name lacks its closing quote");
  EXPECT_EQ(error("0x1"), "map:1: expected a name, but the file ends: is it cut off?");
}

TEST(Rate, CodesAreNamedOrKept) {
  EXPECT_EQ(Rate::from_codes(2, 4, 0, false).word(), "4xQDR");
  EXPECT_EQ(Rate::from_codes(2, 4, 0, true).word(), "4xFDR10");
  EXPECT_EQ(Rate::from_codes(2, 4, 0, std::nullopt).word(), "4xQDR?");
  EXPECT_EQ(Rate::from_codes(16, 4, 32, std::nullopt).word(), "2xXDR");
  EXPECT_EQ(Rate::from_codes(32, 4, 64, false).word(), "W32xEXT64");
  EXPECT_EQ(Rate::from_codes(8, 8, 0, false).word(), "12xBASE8");
}

TEST(Rate, DiffersOnlyWhereBothAreKnown) {
  const auto differs = [](const char* one, const char* other) {
    return Rate::parse(one)->differs(*Rate::parse(other));
  };
  EXPECT_TRUE(differs("4xEXT64", "4xEXT96"));
  EXPECT_TRUE(differs("4xEXT64", "4xNDR"));
  EXPECT_TRUE(differs("W32xEDR", "4xEDR"));
  EXPECT_TRUE(differs("4xQDR", "4xFDR10"));
  EXPECT_TRUE(differs("4xQDR?", "4xDDR"));
  EXPECT_TRUE(differs("1x???", "4xEDR"));
  EXPECT_FALSE(differs("4xQDR?", "4xFDR10"));
  EXPECT_FALSE(differs("4xEXT64", "4xGDR"));
  EXPECT_FALSE(differs("?????", "4xEDR"));
}

}  // namespace
}  // namespace weft::fabric
