#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/text.hpp"
#include "fabric/dot.hpp"
#include "fabric/summary.hpp"
#include "fabric/topology.hpp"
#include "samples.hpp"

namespace weft::fabric {
namespace {

using Lines = std::vector<std::string>;
constexpr std::string_view kAll = "sw,ca,router,port,lid,nodedesc,link";

std::string base() { return snapshot_of(sample("small.topo")); }

struct Compared {
  Compared(const std::string& old_text, const std::string& new_text, std::string_view keys = Checks::kDefault)
      : before(load(old_text)), after(load(new_text)), diff(compare(before, after, Checks::parse(keys))) {}

  /// Without the GUIDs.
  [[nodiscard]] Lines summary() const {
    Lines lines;
    for (const Event& event : summarize(diff, {})) {
      std::string line = event.what + ": " + event.detail;
      for (std::size_t at = 0; (at = line.find(" (0x")) != std::string::npos;)
        line.erase(at, line.find(')', at) - at + 1);
      lines.push_back(line);
    }
    return lines;
  }

  Fabric before, after;
  Diff diff;
};

TEST(Diff, PrintsOnlyWhatChangedUnderItsNode) {
  const Compared moved(base(), edited(base(), "to=0x0002c90200000010:2", "to=0x0002c90200000010:5"),
                       "ca,port");
  EXPECT_EQ(write_topology(moved.diff, {}),
            "\nvendid=0x2c9\ndevid=0x1013\nsysimgguid=0x2c90300000b00\ncaguid=0x2c90300000b00\n"
            "Ca\t2 \"H-0002c90300000b00\"\t\t# \"b HCA-1\"\n"
            "< [1](2c90300000b01) \t\"S-0002c90200000010\"[2]\t\t# lid 12 lmc 0 \"left\" lid 1 4xEDR\n"
            "> [1](2c90300000b01) \t\"S-0002c90200000010\"[5]\t\t# lid 12 lmc 0 \"left\" lid 1 4xEDR\n");
}

TEST(Diff, EachKeyAloneHasItsEffect) {
  std::string changed = edited(base(), "lid=11 lmc=0", "lid=11 lmc=2");
  changed = edited(changed, "\"b HCA-1\" ports", "\"bee\" ports");
  changed = edited(changed, "to=0x0002c90200000020:3 link=4xEDR", "to=0x0002c90200000020:3 link=1xEDR");
  changed = edited(changed, "to=0x0002c90200000020:4 ", "");
  changed = edited(changed, "end\n",
                   "switch 1 \"s\" ports=1\nadapter 2 \"h\" ports=1\nrouter 3 \"r\" ports=1\nend\n");
  const std::map<std::string, std::string> expected{
      {"sw", R"(node added: switch "s")"},
      {"CA", R"(node added: adapter "h")"},
      {"router", R"(node added: router "r")"},
      {"port", R"(cable removed: "left" port 4 -- "right" port 4)"},
      {"lid", R"(LID changed: "a HCA-1" port 1 from 11 to 11 (LMC 2))"},
      {"nodedesc", R"(description changed: "bee" from "b HCA-1" to "bee")"},
      {"link", R"(link degraded: "left" port 3 -- "right" port 3 from 4xEDR to 1xEDR)"}};
  for (const auto& [key, line] : expected) EXPECT_EQ(Compared(base(), changed, key).summary(), Lines{line});
  EXPECT_EQ(Compared(base(), changed).summary().size(), 4U);
  EXPECT_EQ(Compared(base(), changed, kAll).summary().size(), 7U);
  EXPECT_EQ(error_of([] { Checks::parse("sw,cable"); }),
            "--diffcheck: unknown key 'cable'; the keys are sw, ca, router, port, lid, nodedesc and link");
}

TEST(Summary, ReplacingAnAdapterIsOneGuid) {
  const std::string snapshot = base();
  EXPECT_EQ(snapshot.find("2c90300000b0"), snapshot.rfind("2c90300000b0"));
  const Compared replaced(snapshot, edited(snapshot, "2c90300000b00", "2c90300000f00"), kAll);
  EXPECT_EQ(replaced.summary(), Lines{R"(adapter replaced: "b HCA-1" by "b HCA-1")"});
  EXPECT_EQ(write_snapshot(replaced.after, {}),
            snapshot_of(edited(sample("small.topo"), "2c90300000b0", "2c90300000f0")));
}

TEST(Summary, ReplacingASwitchIsOneEvent) {
  EXPECT_EQ(Compared(base(), edited(base(), "0x0002c90200000020", "0x0002c90200000030"), kAll).summary(),
            Lines{R"(switch replaced: "right" by "right")"});
}

TEST(Summary, SwappedHostsAreTwoMovedCables) {
  const std::string swapped = edited(edited(edited(base(), "10:1", "@"), "10:2", "10:1"), "@", "10:2");
  EXPECT_EQ(Compared(base(), swapped).summary(),
            (Lines{R"(cable moved: "a HCA-1" port 1 from "left" port 1 to "left" port 2)",
                   R"(cable moved: "b HCA-1" port 1 from "left" port 2 to "left" port 1)"}));
}

TEST(Summary, ANodeTakesItsCablesWithIt) {
  const std::string fewer = without_record(base(), "adapter 0x0002c90300000b00");
  EXPECT_EQ(Compared(base(), fewer).summary(), Lines{R"(node gone: adapter "b HCA-1")"});
  EXPECT_EQ(Compared(fewer, base()).summary(), Lines{R"(node added: adapter "b HCA-1")"});
}

TEST(Summary, ALinkIsToldOnceWithItsDirection) {
  const auto event = [](const char* rate) {
    return Compared(base(), edited(base(), "4xFDR10", rate), kAll).summary();
  };
  const std::string cable = R"(: "c HCA-1" port 1 -- "right" port 1 from 4xFDR10 to )";
  EXPECT_EQ(event("4xQDR"), Lines{"link degraded" + cable + "4xQDR"});
  EXPECT_EQ(event("4xFDR"), Lines{"link improved" + cable + "4xFDR"});
  EXPECT_EQ(event("4xEXT64"), Lines{"link changed" + cable + "4xEXT64"});
}

TEST(Diff, WhatAFileDoesNotRecordIsNotAChange) {
  std::string bare = edited(edited(base(), " link=4xEDR", ""), " guid=+1 lid=12 lmc=0", "");
  bare = edited(bare, "\"gate\"", "\"\"");
  EXPECT_EQ(Compared(base(), bare, kAll).summary(), Lines{});
  EXPECT_EQ(Compared(bare, base(), kAll).summary(), Lines{});

  const std::string odd = edited(base(), "gate", R"(g\xff\x01e)");
  EXPECT_EQ(Compared(odd, edited(sample("small.topo"), "gate", "g  e"), kAll).summary(), Lines{});
  EXPECT_EQ(Compared(odd, write_topology(load(odd), {}), kAll).summary(), Lines{});
  EXPECT_EQ(Compared(odd, edited(odd, "xff", "xfe"), kAll).summary().size(), 1U);
}

TEST(Diff, APartialScanTellsUnknownFromRemoved) {
  std::string partial = base();
  for (const char* record :
       {"switch 0x0002c90200000020", "adapter 0x0002c90300000c00", "router", "adapter 0x0002c90300000b00"})
    partial = without_record(partial, record);
  partial = edited(edited(partial, "to=0x0002c90200000020:3", "to=?"), "to=0x0002c90200000020:4", "to=?");
  EXPECT_EQ(Compared(base(), partial).summary(),
            (Lines{R"(node gone: adapter "b HCA-1")",
                   R"(unknown: the cable on "left" port 3 was not reached by the new scan)",
                   R"(unknown: the cable on "left" port 4 was not reached by the new scan)",
                   R"(unknown: "right" was not reached by the new scan)",
                   R"(unknown: "c HCA-1" was not reached by the new scan)",
                   R"(unknown: "gate" was not reached by the new scan)"}));
  EXPECT_EQ(Compared(partial, base()).diff.changes.size(), 2U);
}

TEST(Picture, ColoursChangesAndEscapesNames) {
  const Compared moved(base(), edited(edited(base(), "10:2", "20:5"), "gate", R"(<\"&\\\xff>)"));
  const std::string picture = write_dot(moved.diff, {});
  for (
      const char* part :
      {R"("H-0002c90300000b00" -- "S-0002c90200000010" [taillabel="1", headlabel="2", label="4xEDR", color=red)",
       R"("H-0002c90300000b00" -- "S-0002c90200000020" [taillabel="1", headlabel="5", label="4xEDR", color=green4)",
       R"("H-0002c90300000a00" -- "S-0002c90200000010" [taillabel="1", headlabel="1", label="4xEDR"];)",
       R"(label="<\"&amp;\\\\xff>\n)"})
    EXPECT_NE(picture.find(part), std::string::npos) << part << '\n' << picture;
}

/// The model of a fabric: each cabled port, and where it leads.
using End = std::pair<Guid, unsigned>;
using Cabling = std::map<End, End>;

Cabling random_cabling(std::mt19937& random) {
  Cabling cabling;
  for (int cable = 0; cable < 8; ++cable) {
    const End one{1 + random() % 7, 1 + random() % 2}, other{1 + random() % 7, 1 + random() % 2};
    if (one == other || cabling.contains(one) || cabling.contains(other)) continue;
    cabling[one] = other;
    cabling[other] = one;
  }
  return cabling;
}

std::string snapshot_text(const Cabling& cabling) {
  std::string result = "weft-fabric 1\n";
  Guid last = 0;
  for (const auto& [near, far] : cabling) {
    if (std::exchange(last, near.first) != near.first)
      result += text("{} {} \"same\" ports=2\n", words(kKinds[last % 3]).noun, last);
    result += text("port {} to={}:{}\n", near.second, far.first, far.second);
  }
  return result + "end\n";
}

TEST(Diff, AgreesWithASetDifferenceOnRandomFabrics) {
  std::mt19937 random(3);
  for (int round = 0; round < 500; ++round) {
    const Cabling before = random_cabling(random), after = random_cabling(random);
    const Compared compared(snapshot_text(before), write_topology(load(snapshot_text(after)), {}));
    Cabling lost, gained, expected_lost, expected_gained;
    const auto note = [](Cabling& into, const Node* node, const Port* port) {
      if (port != nullptr && port->far != nullptr)
        into[{node->guid, port->number}] = {port->far_guid, port->far_number};
    };
    for (const NodeChange& change : compared.diff.changes) {
      if (change.before == nullptr || change.after == nullptr)
        for (const Port& port : change.node().ports)
          note(change.after != nullptr ? gained : lost, &change.node(), &port);
      for (const PortChange& port : change.ports) {
        note(lost, change.before, port.before);
        note(gained, change.after, port.after);
      }
    }
    std::set_difference(before.begin(), before.end(), after.begin(), after.end(),
                        std::inserter(expected_lost, expected_lost.end()));
    std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                        std::inserter(expected_gained, expected_gained.end()));
    EXPECT_EQ(lost, expected_lost);
    EXPECT_EQ(gained, expected_gained);
    EXPECT_EQ(compared.summary().empty(), before == after);
  }
}

}  // namespace
}  // namespace weft::fabric
