// The choice of links, seen through the provider of scripted_provider.cpp.
#include "info/asking.hpp"

namespace weft::test {
namespace {

/// The device of the chosen network link.
std::string network_device() {
  const Handle<fi_info> info = granted(Question());
  return info->nic != nullptr ? info->nic->device_attr->name : "none";
}

TEST(Links, TheFirstPresentOneIsChosen) {
  EXPECT_EQ(network_device(), "fast0");
  const ScopedSetting fast("FAST", "absent");
  EXPECT_EQ(network_device(), "slow0");
}

TEST(Links, OneThatIsDownIsReplacedOnlyByName) {
  const ScopedSetting fast("FAST", "down");
  EXPECT_EQ(network_device(), "none");
  const ScopedSetting links("LINKS", "near,fast,slow");
  EXPECT_EQ(network_device(), "slow0");
}

TEST(Links, TheSettingGivesTheOrderInAnyCaseAndSpacing) {
  const ScopedSetting links("LINKS", " SLOW , Fast ");
  EXPECT_EQ(network_device(), "slow0");
}

TEST(Links, AHostWithNoNetworkStillOffersRemoteReach) {
  const ScopedSetting links("LINKS", "near");
  EXPECT_EQ(granted(with_caps(FI_TAGGED | FI_REMOTE_COMM))->nic, nullptr);
}

TEST(Links, AnUnknownNameIsRefusedWithTheList) {
  for (const char* list : {"near,fats", ",", "nea"}) {
    const ScopedSetting links("LINKS", list);
    EXPECT_TRUE(refused(Question(), {"FI_SCRIPTED_LINKS", list, "near, fast, slow"}));
  }
}

TEST(Links, WithNoneUsableTheRefusalNamesThePortAndTheSetting) {
  const ScopedSetting near("NEAR", "absent");
  const ScopedSetting fast("FAST", "down");
  EXPECT_TRUE(refused(Question(),
                      {"near: no such device", "fast0 port 1 is down", "name slow in FI_SCRIPTED_LINKS"}));
  const ScopedSetting links("LINKS", "fast");
  EXPECT_TRUE(refused(Question(), {"FI_SCRIPTED_LINKS=fast", "fast0 port 1 is down"}));
}

TEST(Links, OneThatCallsGetinfoIsDeclinedInSilence) {
  const ScopedSetting fast("FAST", "absent");
  const ScopedSetting slow("SLOW", "layered");
  EXPECT_EQ(network_device(), "slow0");
}

TEST(Links, TheAdapterIsDescribedAndOutlivesTheAnswerItWasCopiedFrom) {
  const Handle<fi_info> copy(fi_dupinfo(granted(Question()).get()));
  const fid_nic& nic = *copy->nic;
  EXPECT_STREQ(nic.device_attr->name, "fast0");
  EXPECT_EQ(nic.bus_attr->bus_type, FI_BUS_PCI);
  const fi_pci_attr& pci = nic.bus_attr->attr.pci;
  EXPECT_EQ(std::vector<int>({pci.domain_id, pci.bus_id, pci.device_id, pci.function_id}),
            std::vector<int>({0x1234, 0x81, 2, 1}));
  EXPECT_EQ(nic.link_attr->state, FI_LINK_UP);
  EXPECT_EQ(nic.link_attr->mtu, 4096U);
  EXPECT_EQ(nic.link_attr->speed, 100'000'000'000U);
  EXPECT_STREQ(nic.link_attr->network_type, "InfiniBand");

  const std::string printed = fi_tostr(copy.get(), FI_TYPE_INFO);
  EXPECT_TRUE(printed.starts_with("fi_info:")) << printed;
  EXPECT_NE(printed.find("pci: 1234:81:02.1"), std::string::npos) << printed;
}

TEST(Links, AnAdapterOnNoBusStillHasBusAttributes) {
  const ScopedSetting links("LINKS", "slow");
  EXPECT_EQ(granted(Question())->nic->bus_attr->bus_type, FI_BUS_UNSPEC);
}

}  // namespace
}  // namespace weft::test
