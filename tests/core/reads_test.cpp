// RMA reads over TCP, where only closing an endpoint stops the provider.
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <random>
#include <set>

#include "base/descriptor.hpp"
#include "site.hpp"
#include "support/child.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// More than sockets hold, so that a read stays under way while one side rests.
constexpr std::size_t kLarge = 64 * MiB;

Transfer read_into(Room room, RemoteSpot from) {
  return {.local = reinterpret_cast<std::byte*>(room.data()), .size = room.size(), .remote = from};
}

int finish(Site& site, Channel& channel, Transfer& transfer) {
  site.transfers.erase(&transfer);
  Site::run_until([&] { return channel.start(transfer); });
  Site::run_until([&] { return site.transfers.contains(&transfer); });
  return site.transfers[&transfer];
}

/// Of this process, in network order.
std::set<in_port_t> listening_ports() {
  std::set<in_port_t> ports;
  for (int descriptor = 0; descriptor < FD_SETSIZE; ++descriptor) {
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0) continue;
    sockaddr_in name{};
    size = sizeof name;
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&name), &size);
    if (name.sin_family == AF_INET) ports.insert(name.sin_port);
  }
  return ports;
}

/// Starts a process that offers a megabyte of pattern 1, and never calls its link.
void host_source(const Line& parent) {
  const Site site;
  const Buffer source = pattern(MiB, 1);
  const auto registration = site.enroll(source, {.remote_read = true});
  parent.say(site.address);
  parent.say(registration->remote);
  parent.sleep();
}

TEST(TcpReads, KeysAreRandomAndAWrongOneReadsNothing) {
  Site a, b;
  const Buffer secret = pattern(4096, 1);
  const auto first = b.enroll(secret, {.remote_read = true});
  const auto second = b.enroll(secret, {.remote_read = true});
  EXPECT_FALSE(b.link->registrar()->pins_pages());
  EXPECT_GT(std::popcount(first->remote.key ^ second->remote.key), 8);

  Channel& channel = a.reach(b.address);
  Buffer got(secret.size());
  Transfer right = read_into(got, first->remote);
  ASSERT_EQ(finish(a, channel, right), 0);
  EXPECT_BYTES(got, secret);

  Buffer untouched(secret.size());
  Transfer wrong = read_into(untouched, {first->remote.address, first->remote.key + 1});
  EXPECT_NE(finish(a, channel, wrong), 0);
  EXPECT_TRUE(holds_only(untouched, 0));
}

TEST(TcpReads, ManyAtOnceEachBringTheirOwnBytes) {
  Site a, b;
  const std::array sources{pattern(2 * MiB, 1), pattern(2 * MiB, 2)};
  const std::array registrations{b.enroll(sources[0], {.remote_read = true}),
                                 b.enroll(sources[1], {.remote_read = true})};
  Channel& channel = a.reach(b.address);
  constexpr std::size_t kReads = 300;
  std::mt19937_64 random(1);
  std::vector<Buffer> got(kReads);
  std::vector<View> wanted(kReads);
  std::vector<Transfer> transfers(kReads);
  for (std::size_t number = 0; number != kReads; ++number) {
    const std::size_t source = random() % 2;
    const std::size_t offset = random() % MiB;
    got[number].resize(1 + random() % (std::size_t{1} << random() % 21));
    wanted[number] = View(sources[source]).subspan(offset, got[number].size());
    const RemoteSpot start = registrations[source]->remote;
    transfers[number] = read_into(got[number], {start.address + offset, start.key});
    Site::run_until([&] { return channel.start(transfers[number]); });
  }
  Site::run_until([&] { return a.transfers.size() == kReads; });
  for (std::size_t number = 0; number != kReads; ++number) {
    EXPECT_EQ(a.transfers[&transfers[number]], 0);
    EXPECT_BYTES(got[number], wanted[number]);
  }
}

TEST(TcpReads, OneFromAStoppedPeerWritesNothingAfterClosureAndOthersGoOn) {
  Child abandoned(host_source), kept(host_source);
  Site a;
  Buffer first(MiB), second(MiB);
  Channel& closing = a.reach(abandoned.hear<Address>());
  Channel& staying = a.reach(kept.hear<Address>());
  Transfer lost = read_into(first, abandoned.hear<RemoteSpot>());
  const auto kept_spot = kept.hear<RemoteSpot>();
  // Enough for some to go alone, some together, and some to wait.
  std::array<Transfer, 7> repeated;
  for (std::size_t part = 0, size = MiB / repeated.size() + 1; part != repeated.size(); ++part) {
    const Room rest = Room(second).subspan(part * size);
    repeated[part] =
        read_into(rest.first(std::min(size, rest.size())), {kept_spot.address + part * size, kept_spot.key});
  }
  ASSERT_EQ(finish(a, closing, lost), 0);
  ASSERT_EQ(finish(a, staying, repeated[0]), 0);

  abandoned.stop();
  kept.stop();
  a.transfers.clear();
  std::fill(first.begin(), first.end(), 0);
  std::fill(second.begin(), second.end(), 0);
  ASSERT_TRUE(closing.start(lost));
  for (Transfer& part : repeated) ASSERT_TRUE(staying.start(part));
  closing.close();
  Site::run_until([&] { return !a.endings.empty(); });
  EXPECT_NE(a.transfers.at(&lost), 0);

  abandoned.resume();
  kept.resume();
  Site::run_until([&] { return a.transfers.size() == 1 + repeated.size(); });
  for (const Transfer& part : repeated) EXPECT_EQ(a.transfers.at(&part), 0);
  EXPECT_TRUE(holds_pattern(second, 1));
  Site::run_for(200ms);
  EXPECT_TRUE(holds_only(first, 0));
  EXPECT_EQ(a.endings.size(), 1U);
}

TEST(TcpReads, ALaneIsReplacedSafelyWhileSomeoneConnectsToIt) {
  Site a, b, other;
  const std::set<in_port_t> before = listening_ports();
  const Buffer source = pattern(MiB, 1);
  const auto registration = b.enroll(source, {.remote_read = true});
  Buffer got(MiB);
  Transfer transfer = read_into(got, registration->remote);
  ASSERT_EQ(finish(a, a.reach(b.address), transfer), 0);

  // These say nothing yet, so the two lanes have only half accepted them.
  std::vector<Descriptor> callers;
  for (const in_port_t port : listening_ports()) {
    if (before.contains(port)) continue;
    const sockaddr_in lane{.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int caller = callers.emplace_back(socket(AF_INET, SOCK_STREAM, 0), "socket").get();
    ASSERT_EQ(connect(caller, reinterpret_cast<const sockaddr*>(&lane), sizeof lane), 0);
  }
  ASSERT_EQ(callers.size(), 2U);
  Site::run_for(100ms);
  b.accepted.at(0)->close();
  Site::run_until([&] { return !b.endings.empty(); });

  // A request to connect, in tcp's own protocol: version 3, type 0, and no data.
  const std::array<std::uint8_t, 32> request{3};
  for (const Descriptor& caller : callers) ASSERT_GT(write(caller.get(), request.data(), request.size()), 0);
  std::fill(got.begin(), got.end(), 0);
  EXPECT_EQ(finish(other, other.reach(b.address), transfer), 0);
  EXPECT_BYTES(got, source);
}

TEST(TcpReads, APeerSeesNothingThatWasWrittenAfterClosure) {
  constexpr std::uint8_t kLater = 0xee;
  Child reader([](const Line& parent) {
    Site site;
    Channel& channel = site.reach(parent.hear<Address>());
    Buffer got(kLarge);
    Transfer small = read_into(Room(got).first(8), parent.hear<RemoteSpot>());
    ASSERT_EQ(finish(site, channel, small), 0);
    parent.signal();
    parent.await();
    Transfer large = read_into(got, small.remote);
    ASSERT_TRUE(channel.start(large));
    raise(SIGSTOP);
    Site::run_until([&] { return !site.endings.empty(); });
    EXPECT_NE(site.transfers.at(&large), 0);
    EXPECT_EQ(std::memchr(got.data(), kLater, got.size()), nullptr);
  });
  Site b, other;
  Buffer source(kLarge, 1);
  auto registration = b.enroll(source, {.remote_read = true});
  reader.say(b.address);
  reader.say(registration->remote);
  reader.await();

  const Buffer wanted = pattern(MiB, 2);
  const auto offered = b.enroll(wanted, {.remote_read = true});
  Buffer got(MiB);
  Transfer bystander = read_into(got, offered->remote);
  Channel& channel = other.reach(b.address);
  ASSERT_EQ(finish(other, channel, bystander), 0);

  reader.signal();
  siginfo_t stopped{};
  ASSERT_EQ(waitid(P_ALL, 0, &stopped, WSTOPPED), 0);
  Site::run_for(100ms);
  b.accepted.at(0)->close();
  Site::run_until([&] { return !b.endings.empty(); });
  registration.reset();
  std::fill(source.begin(), source.end(), kLater);
  reader.resume();
  EXPECT_EQ(reader.join(), 0);

  std::fill(got.begin(), got.end(), 0);
  EXPECT_EQ(finish(other, channel, bystander), 0);
  EXPECT_BYTES(got, wanted);
}

}  // namespace
}  // namespace weft::test
