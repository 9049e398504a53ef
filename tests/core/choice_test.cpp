// Choosing a provider and an interface.
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sched.h>

#include <csignal>

#include "port.hpp"
#include "site.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// Selects a variant of the provider "strict" for a while.
class Strict {
 public:
  explicit Strict(const char* variant) { setenv("STRICT_VARIANT", variant, 1); }
  ~Strict() { unsetenv("STRICT_VARIANT"); }

 private:
  ScopedSetting provider_{"CORE", "strict"};
};

testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

std::string rejection() {
  try {
    core::kLinkType.survey();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), FI_EINVAL);
    return error.what();
  }
  return "nothing was rejected";
}

TEST(Choice, AHostWithOnlyLoopbackGetsTcpWithNoLayer) {
  const LinkSurvey survey = core::kLinkType.survey();
  EXPECT_EQ(survey.state, LinkSurvey::State::usable);
  EXPECT_EQ(survey.device, "lo");
  EXPECT_EQ(survey.network_type, fi_version() < FI_VERSION(1, 18) ? "net" : "tcp");
  EXPECT_EQ(survey.level, Level::bulk);
}

TEST(Choice, TheInterfaceIsTheNamedOneOrElseOneThatLeadsSomewhere) {
  Child child([](const Line&) {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    ASSERT_EQ(
        std::system("PATH=$PATH:/usr/sbin; ip link add docker0 type veth peer name cable &&"
                    "ip address add 192.0.2.1/25 dev docker0 && ip address add 192.0.2.129/25 dev cable &&"
                    "for name in lo docker0 cable; do ip link set $name up; done &&"
                    // The carrier comes later, and libfabric lists no interface that lacks it.
                    "until [ $(ip link | grep -c 'state UP') = 2 ]; do sleep 0.05; done"),
        0);
    // Providers may list interfaces only once, so the namespace needs a new process image.
    execl("/proc/self/exe", "test", "--gtest_filter=ThreeInterfaces.*", nullptr);
    FAIL();
  });
  EXPECT_EQ(child.join(), 0);
}

TEST(ThreeInterfaces, TheSettingPicksOne) {
  const auto listens_on = [] {
    sockaddr_in address{};
    std::memcpy(&address, Site().address.network.data(), sizeof address);
    return ntohl(address.sin_addr.s_addr);
  };
  EXPECT_EQ(listens_on(), 0xc0000281U);
  for (const auto& [name, address] : {std::pair{"docker0", 0xc0000201U}, {"lo", INADDR_LOOPBACK}}) {
    const ScopedSetting setting("IFACE", name);
    EXPECT_EQ(listens_on(), address);
  }
}

TEST(Choice, AnUnknownInterfaceIsRejectedWithThoseThatExist) {
  const ScopedSetting setting("IFACE", "nowhere0");
  EXPECT_TRUE(mentions(rejection(), "FI_WEFT_IFACE is 'nowhere0'"));
  EXPECT_TRUE(mentions(rejection(), "offers: lo"));
}

TEST(Choice, WeftNeverRunsOverItself) {
  for (const char* name : {"weft", "WEFT", "weft;ofi_rxm", "tcp;weft", "^udp"}) {
    const ScopedSetting setting("CORE", name);
    EXPECT_TRUE(mentions(rejection(), "a provider other than weft"));
  }
}

TEST(Choice, AMissingProviderIsNamed) {
  const ScopedSetting setting("CORE", "nonesuch");
  const LinkSurvey survey = core::kLinkType.survey();
  EXPECT_EQ(survey.state, LinkSurvey::State::absent);
  EXPECT_TRUE(mentions(survey.cause, "'nonesuch' (FI_WEFT_CORE)"));
}

TEST(Choice, AnOversizedAddressIsRefusedWithBothSizes) {
  const Strict strict("long");
  EXPECT_TRUE(mentions(core::kLinkType.survey().cause, "addresses of 48 bytes, but only 32 fit"));
  EXPECT_THROW(Site(), Error);
}

TEST(Choice, ProviderKeysAreTrustedOnlyOnAnAdapter) {
  for (const auto& [variant, level] : {std::pair{"guessable", Level::frames}, {"adapter", Level::bulk}}) {
    const Strict strict(variant);
    EXPECT_EQ(core::kLinkType.survey().level, level);
  }
}

TEST(Choice, AnAdaptersKeysAndVirtualAddressesServeReads) {
  const Strict strict("adapter");
  Site a, b;
  const Buffer source = pattern(600, 1);
  Buffer got(500);
  const auto remote = b.enroll(source, {.remote_read = true});
  const auto local = a.enroll(got, {.local_write = true});
  EXPECT_TRUE(a.link->registrar()->pins_pages());
  Transfer read{.local = reinterpret_cast<std::byte*>(got.data()),
                .size = got.size(),
                .registration = local.get(),
                .remote = {remote->remote.address + 100, remote->remote.key}};
  ASSERT_TRUE(a.link->connect(b.address).start(read));
  Site::run_until([&] { return !a.transfers.empty(); });
  EXPECT_BYTES(got, View(source).subspan(100));
}

TEST(Choice, AProviderThatLosesAFrameClosesTheChannel) {
  const Strict strict("lossy");
  Site a, b(400ms);
  Channel& channel = a.reach(b.address);
  for (int number = 0; number < 20; ++number) Site::send(channel, number);
  Site::run_until([&] { return !b.endings.empty(); });
  EXPECT_LT(b.frames.size(), 10U);
  EXPECT_TRUE(mentions(b.endings[0].cause, "lost a frame"));
}

TEST(Choice, TheStrictProviderNoticesAnUnmetDemand) {
  Child child([](const Line&) {
    // Libraries that libfabric loads install handlers.
    std::signal(SIGABRT, SIG_DFL);
    const Strict strict("");
    core::Domain domain(core::choose());
    core::Port port(domain);
    core::Buffer& buffer = port.buffers().take(64);
    buffer.descriptor = nullptr;
    port.send(buffer, port.add_route(port.name()));
  });
  EXPECT_EQ(child.join(), 128 + SIGABRT);
}

}  // namespace
}  // namespace weft::test
