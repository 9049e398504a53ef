// Choosing a port, addressing peers through it, and following what the subnet manager does to it.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "fixture.hpp"
#include "support/child.hpp"

namespace weft::verbs::test {
namespace {

using VerbsPort = VerbsLink;
using fake::infiniband_device;
using fake::roce_device;
constexpr ibv_gid_type kV1 = IBV_GID_TYPE_ROCE_V1;
constexpr ibv_gid_type kV2 = IBV_GID_TYPE_ROCE_V2;

/// What sysfs says of devices.
class Sysfs {
 public:
  ~Sysfs() { std::filesystem::remove_all(root_); }

  [[nodiscard]] fake::DeviceSpec place(fake::DeviceSpec device, const std::string& pci, bool near) const {
    std::filesystem::create_directories(root_ / pci);
    std::filesystem::create_directories(root_ / device.name);
    std::filesystem::create_directory_symlink(root_ / pci, root_ / device.name / "device");
    // Either every CPU below 1024, or only CPU 1024.
    std::ofstream cpus(root_ / pci / "local_cpus");
    cpus << (near ? "0" : "1");
    for (int word = 0; word < 32; ++word) cpus << (near ? ",ffffffff" : ",00000000");
    cpus << '\n';
    device.sysfs_path = root_ / device.name;
    return device;
  }

 private:
  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("weft-sysfs-" + std::to_string(getpid()));
};

/// The devices that new processes choose.
std::set<std::string> choices_of_many_ranks() {
  std::set<std::string> names;
  for (int rank = 0; rank < 24; ++rank) {
    const weft::test::Child child(
        [](const weft::test::Line& parent) { parent.say(kLinkType.survey().device.back()); });
    names.insert({child.hear<char>()});
  }
  return names;
}

TEST_F(VerbsPort, SurveyTellsAbsentFromDownAndNamesThePort) {
  use({});
  EXPECT_EQ(kLinkType.survey().state, LinkSurvey::State::absent);
  use_device([](fake::DeviceSpec& device) { device.transport = IBV_TRANSPORT_IWARP; });
  EXPECT_EQ(kLinkType.survey().state, LinkSurvey::State::absent);

  use_device([](fake::DeviceSpec& device) {
    device.ports = {{.state = IBV_PORT_DOWN}, {.state = IBV_PORT_INIT}};
  });
  EXPECT_EQ(kLinkType.survey().state, LinkSurvey::State::down);
  EXPECT_EQ(kLinkType.survey().cause, "fake0 port 1 is down; fake0 port 2 waits for a subnet manager");
  EXPECT_MENTIONS(refusal([&] { add(); }, FI_ENETDOWN), "fake0 port 1 is down");

  use_device([](fake::DeviceSpec&) {});
  fake::fail_calls(fake::Call::open_device, EACCES);
  EXPECT_EQ(kLinkType.survey().cause, "opening fake0: Permission denied");
}

TEST_F(VerbsPort, NearestIsChosenAndDescribed) {
  const Sysfs sysfs;
  use({sysfs.place(infiniband_device("a", 4), "0000:01:00.0", false),
       sysfs.place(infiniband_device("b", 5), "0002:c1:1f.3", true),
       sysfs.place(infiniband_device("c", 6), "0000:02:00.0", false)});
  EXPECT_EQ(choices_of_many_ranks(), std::set<std::string>{"b"});
  const LinkSurvey found = kLinkType.survey();
  EXPECT_EQ(found.state, LinkSurvey::State::usable);
  EXPECT_EQ(found.mtu, 4096U);
  EXPECT_EQ(found.bits_per_second, 100'000'000'000U);
  ASSERT_TRUE(found.pci);
  EXPECT_EQ(std::tuple(found.pci->domain, found.pci->bus, found.pci->device, found.pci->function),
            std::tuple(2, 0xc1, 0x1f, 3));
}

TEST_F(VerbsPort, TiesAreSpreadButOnlyOverTheBestNetwork) {
  fake::DeviceSpec other_subnet = infiniband_device("c", 6);
  other_subnet.ports[0].sm_lid = 9;
  fake::DeviceSpec slow = infiniband_device("0", 7);
  slow.ports[0].speed = 4;
  use({roce_device("1", {{"10.0.0.1", kV2}}), slow, infiniband_device("a", 4), infiniband_device("b", 5),
       other_subnet});
  EXPECT_EQ(choices_of_many_ranks(), (std::set<std::string>{"a", "b"}));
}

TEST_F(VerbsPort, SettingsThatFitNothingSaySo) {
  const auto cause_with = [](const char* name, const char* value) {
    const ScopedSetting setting(name, value);
    return kLinkType.survey().cause;
  };
  EXPECT_EQ(cause_with("DEVICE", "mlx5_9"), "FI_WEFT_DEVICE is 'mlx5_9', but the devices are fake0");
  EXPECT_EQ(cause_with("PORT", "2"), "fake0 has no port 2 (FI_WEFT_PORT)");
  EXPECT_EQ(cause_with("GID_INDEX", "3"), "fake0 port 1 has no GID at index 3 (FI_WEFT_GID_INDEX)");
  EXPECT_EQ(cause_with("PKEY", "0x8001"), "fake0 port 1 is not in partition 0x8001 (FI_WEFT_PKEY)");
  EXPECT_MENTIONS(refusal([&] { cause_with("SERVICE_LEVEL", "16"); }, FI_EINVAL), "FI_WEFT_SERVICE_LEVEL");
  EXPECT_MENTIONS(refusal([&] { cause_with("PKEY", "0x8000"); }, FI_EINVAL), "FI_WEFT_PKEY");
}

TEST_F(VerbsPort, RoutableRoceGidIsFoundAtAnyIndexAndCanBeOverridden) {
  use({roce_device("a", {{"fe80::1", kV1}, {"fe80::1", kV2}, {"10.0.0.1", kV1}, {"10.0.0.1", kV2}}),
       roce_device("b", {{"fe80::2", kV1},
                         {"fe80::2", kV2},
                         {},
                         {"fd00::2", kV2},
                         {"169.254.0.2", kV2},
                         {"10.0.1.2", kV2}})});
  Station& a = add_on("a");
  send_all(join(a, add_on("b")), 1, 8);
  for (const fake::Path& path : fake::paths()) {
    EXPECT_TRUE(path.gid_index == 3 || path.gid_index == 5);
    EXPECT_GT(path.hop_limit, 1);
  }

  const ScopedSetting index("GID_INDEX", "1");
  Station& link_local = add_on("b");
  EXPECT_TRUE(join(add_on("a"), link_local).ready);
  EXPECT_EQ(refusal([&] { a.connect(link_local); }, FI_EHOSTUNREACH),
            "a port 1, RoCE v2 10.0.0.1, cannot reach RoCE v2 fe80::2: the address families differ");
}

TEST_F(VerbsPort, PeerOnAnotherSubnetIsRefusedWithBothEndsNamed) {
  fake::DeviceSpec far = infiniband_device("b", 5);
  far.ports[0].gids = {{"fec0::5"}};
  use({infiniband_device("a", 4), far});
  Station& a = add_on("a");
  const std::string cause = refusal([&] { a.connect(add_on("b")); }, FI_EHOSTUNREACH);
  EXPECT_MENTIONS(cause, "LID 4 (fe80::4");
  EXPECT_MENTIONS(cause, "LID 5 (fec0::5");
}

TEST_F(VerbsPort, PartitionLevelAndClassReachSetUpAndDataAlike) {
  fake::DeviceSpec first = infiniband_device("a", 4);
  first.ports[0].pkeys = {0x7fff, 0, 0x8001, 0x8002};
  fake::DeviceSpec second = infiniband_device("b", 5);
  second.ports[0].pkeys = {0x7fff, 0x8001, 0x8002};
  const auto expect_paths = [&](std::uint16_t pkey, int level, int traffic_class) {
    use({first, second});
    Station& a = add_on("a");
    send_all(join(a, add_on("b")), 1, 8);
    EXPECT_EQ(fake::paths().size(), 4U) << "both kinds, both ways";
    for (const fake::Path& path : fake::paths()) {
      EXPECT_EQ(std::tuple(path.pkey, path.service_level, path.traffic_class),
                std::tuple(pkey, level, traffic_class));
    }
  };
  expect_paths(0x8001, 0, 0);
  const ScopedSetting pkey("PKEY", "2");
  const ScopedSetting level("SERVICE_LEVEL", "3");
  const ScopedSetting traffic_class("TRAFFIC_CLASS", "106");
  expect_paths(0x8002, 3, 106);
}

TEST_F(VerbsPort, UnlikeAdaptersAgreeOnWhatBothCanDo) {
  fake::DeviceSpec modest = infiniband_device("b", 5);
  modest.ports[0].mtu = IBV_MTU_256;
  modest.ports[0].grh_required = true;
  modest.max_reads = 2;
  modest.max_qp_wr = 17;
  modest.relaxed_only = true;
  use({infiniband_device("a", 4), modest});
  Station& a = add_on("a");
  Station& b = add_on("b");
  send_all(join(a, b), 100, kBuffered);
  send_all(b.latest(), 100, 8);
  Transfer flush{.kind = Transfer::Kind::flush, .purpose = Purpose::application};
  ASSERT_TRUE(a.latest().start(flush));
  pass(2ms);
  EXPECT_EQ(a.outcomes.at(&flush), 0);
  EXPECT_EQ(a.latest().received, 100U);
}

TEST_F(VerbsPort, ConnectionsSpreadOverTheLidsOfAPort) {
  fake::DeviceSpec wide = infiniband_device("a", 16);
  wide.ports[0].lmc = 2;
  fake::DeviceSpec narrow = infiniband_device("b", 32);
  narrow.ports[0].lmc = 1;
  use({wide, narrow});
  const LockedMemoryLimit limit(512 * KiB);
  Station& hub = add_on("a");
  for (int count = 0; count < 40; ++count) send_all(join(add_on("b"), hub), 1, 8);
  for (const Contact& contact : hub.contacts) EXPECT_EQ(contact.received, 1U);
  std::set<int> lids;
  for (const fake::Path& path : fake::paths()) lids.insert(path.destination_lid);
  EXPECT_EQ(lids, (std::set{16, 17, 18, 19, 32, 33}));
}

TEST_F(VerbsPort, PeersFollowANewLidOrPartitionIndexWithTheOldAddress) {
  for (const ibv_event_type event : {IBV_EVENT_LID_CHANGE, IBV_EVENT_PKEY_CHANGE}) {
    use({infiniband_device("a", 4), infiniband_device("b", 5)});
    Station& a = add_on("a");
    Station& b = add_on("b");
    Contact& before = join(a, b);
    send_all(before, 3, 8);
    fake::PortSpec port = infiniband_device("b", 5).ports[0];
    if (event == IBV_EVENT_LID_CHANGE) port.lid = 9;
    if (event == IBV_EVENT_PKEY_CHANGE) port.pkeys = {0x8005, 0xffff};
    fake::change_port("b", 1, port, event);
    settle();
    EXPECT_TRUE(before.closed() && before.can_reconnect);
    send_all(join(a, b), 5, 8);
    EXPECT_EQ(b.latest().received, 5U);
  }
}

TEST_F(VerbsPort, ShortOutageOfAnIdlePortCostsNothing) {
  Station& a = add();
  Station& b = add();
  Contact& contact = join(a, b);
  fake::PortSpec port = infiniband_device("fake0", 4).ports[0];
  for (const ibv_event_type event : {IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE}) {
    port.state = event == IBV_EVENT_PORT_ERR ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
    fake::change_port("fake0", 1, port, event);
    pass(1s);
  }
  send_all(contact, 1, 8);
  EXPECT_EQ(b.latest().received, 1U);
}

}  // namespace
}  // namespace weft::verbs::test
