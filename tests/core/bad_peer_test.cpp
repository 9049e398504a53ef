#include <gtest/gtest.h>

#include "impostor.hpp"
#include "site.hpp"

namespace weft::test {
namespace {

using core::wire::Kind;

constexpr std::array<std::byte, 8> kWord{};
constexpr std::uint64_t kToken = 77;

TEST(TcpStrangers, GetNoChannelNoAnswerAndNoFrameThrough) {
  Site site, friendly;
  Channel& channel = friendly.reach(site.address);
  Impostor stranger(site.address);

  ++stranger.greeting.target;
  stranger.greet(Kind::hello, 1);
  stranger.greet(Kind::ping, 2);
  for (std::uint64_t token = 0; token < 100; ++token) {
    stranger.say(Kind::frame, token, kWord);
    stranger.say(Kind::ask_lane, token);
    stranger.say(Kind::bye, token);
  }
  stranger.say(Kind::frame, site.address.id, kWord);
  stranger.say({.token = 1, .size = 0xffffff, .kind = 0xff}, kWord);

  // With the id, the same messages work. They follow the others, so those have been looked at.
  --stranger.greeting.target;
  stranger.greet(Kind::hello, kToken);
  stranger.say(Kind::frame, kToken, kWord);
  Site::run_until([&] { return stranger.has_heard(Kind::welcome, kToken) && !site.frames.empty(); });
  for (const core::wire::Header& header : stranger.heard) EXPECT_EQ(header.token, kToken);
  EXPECT_EQ(site.accepted.size(), 2U);
  EXPECT_EQ(site.frames.size(), 1U);

  Site::send(channel, 1);
  Site::run_until([&] { return site.frames.size() == 2; });
  EXPECT_TRUE(site.endings.empty());
}

TEST(TcpBadPeers, OneThatIgnoresItsCreditIsCutOff) {
  Site site;
  site.paused = true;
  Impostor peer(site.address);
  peer.greet(Kind::hello, kToken);
  for (core::Count number = 0; number < 2 * core::kWindow; ++number)
    peer.say(Kind::frame, kToken, kWord, number);
  Site::run_until([&] { return peer.has_heard(Kind::bye, kToken); });
  site.paused = false;
  Site::run_until([&] { return !site.endings.empty(); });
  EXPECT_EQ(site.endings[0].frames, std::size_t{core::kWindow + core::kReplyReserve});
  EXPECT_NE(site.endings[0].cause.find("beyond its credit"), std::string::npos) << site.endings[0].cause;
}

TEST(TcpBadPeers, APingForAForgottenChannelIsAnsweredByReset) {
  Site site;
  Impostor peer(site.address);
  peer.greet(Kind::ping, kToken);
  Site::run_until([&] { return peer.has_heard(Kind::reset, kToken); });
  EXPECT_TRUE(site.accepted.empty());
}

TEST(TcpBadPeers, OneThatLeavesTakesAllItsChannelsAlong) {
  Site site;
  Impostor peer(site.address);
  peer.greet(Kind::hello, kToken);
  peer.greet(Kind::hello, kToken + 1);
  peer.say(Kind::gone, kToken);
  Site::run_until([&] { return site.endings.size() == 2; });
  for (const Site::Ending& ending : site.endings) {
    EXPECT_NE(ending.cause.find("closed its endpoint"), std::string::npos) << ending.cause;
  }
}

TEST(TcpBadPeers, AnotherMessageSizeIsRefusedWithBothValues) {
  Site site;
  Impostor peer(site.address);
  static_cast<void>(site.link->connect(peer.greeting.sender));
  Site::run_until([&] {
    peer.listen();
    return !peer.heard.empty();
  });
  const core::wire::Welcome terms{.serial = 1, .capacity = 999};
  peer.say(Kind::welcome, peer.heard[0].token, std::as_bytes(std::span(&terms, 1)));
  Site::run_until([&] { return !site.endings.empty(); });
  const std::string both = "999 bytes and ours " + std::to_string(peer.greeting.terms.capacity);
  EXPECT_NE(site.endings[0].cause.find(both), std::string::npos) << site.endings[0].cause;
}

}  // namespace
}  // namespace weft::test
