#pragma once

#include <gtest/gtest.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include <list>
#include <random>

#include "station.hpp"
#include "support/bytes.hpp"
#include "support/surroundings.hpp"
#include "verbs_link.hpp"

namespace weft::verbs::test {

using weft::test::Buffer;
using weft::test::KiB;
using weft::test::MiB;
using weft::test::pattern;
using weft::test::ScopedSetting;

#define EXPECT_MENTIONS(text, part) EXPECT_NE(std::string(text).find(part), std::string::npos) << (text)

/// Stations on the double, in simulated time. Each test must end with no violation and nothing left open.
class VerbsLink : public testing::Test {
 protected:
  VerbsLink() { fake::reset(); }
  ~VerbsLink() override {
    fake::filter_datagrams(nullptr);
    stations.clear();
    EXPECT_EQ(fake::counters().live_objects, 0U);
    EXPECT_EQ(fake::take_violations(), std::vector<std::string>{});
  }

  void use(std::vector<fake::DeviceSpec> devices) {
    stations.clear();
    fake::reset(std::move(devices));
  }
  /// One InfiniBand device, as `change` leaves it.
  void use_device(const std::function<void(fake::DeviceSpec&)>& change) {
    fake::DeviceSpec device = fake::infiniband_device("fake0", 4);
    change(device);
    use({device});
  }

  Station& add(std::chrono::milliseconds timeout = kTimeout) {
    return stations.emplace_back(control, timeout);
  }
  Station& add_on(const std::string& device) {
    const ScopedSetting setting("DEVICE", device);
    return add();
  }

  /// Runs everything that needs no time to pass.
  void settle() {
    for (bool busy = true; std::exchange(busy, false);) {
      control.run();
      for (Station& station : stations) busy |= !station.computing && station.poll();
    }
  }
  void pass(std::chrono::milliseconds time) {
    const std::chrono::milliseconds step = std::max(time / 16, 1ms);
    for (settle(); time > 0ms; time -= step) {
      control.advance(std::min(step, time));
      settle();
    }
  }

  /// Returns the caller's end.
  Contact& join(Station& caller, Station& callee) {
    Contact& contact = caller.connect(callee);
    pass(2ms);
    EXPECT_TRUE(contact.ready) << contact.cause;
    return contact;
  }
  void send_all(Contact& contact, std::size_t count, std::size_t size) {
    for (; count != 0; --count) {
      if (contact.send(size)) continue;
      settle();
      ASSERT_TRUE(contact.send(size)) << "full does not clear";
    }
    settle();
  }

  /// What opening a link or connecting throws.
  static std::string refusal(const std::function<void()>& action, int code) {
    try {
      action();
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), code) << error.what();
      return error.what();
    }
    return "nothing was refused";
  }

  ManualControl control;
  std::list<Station> stations;
};

/// Lowers RLIMIT_MEMLOCK for a while.
class LockedMemoryLimit {
 public:
  explicit LockedMemoryLimit(std::size_t bytes) {
    getrlimit(RLIMIT_MEMLOCK, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0) << "these tests need a hard `ulimit -l` of at least 8192";
  }
  LockedMemoryLimit(const LockedMemoryLimit&) = delete;
  LockedMemoryLimit& operator=(const LockedMemoryLimit&) = delete;
  ~LockedMemoryLimit() { setrlimit(RLIMIT_MEMLOCK, &before_); }

 private:
  rlimit before_{};
};

inline Transfer transfer_of(Transfer::Kind kind, Purpose purpose, Buffer& local,
                            const Registration* registration, RemoteSpot remote) {
  return {kind, purpose, reinterpret_cast<std::byte*>(local.data()), local.size(), registration, remote};
}

}  // namespace weft::verbs::test
