// fi_av(3).
#include <cstring>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class AddressVector : public Pair {
 protected:
  static Buffer joined(const std::vector<Buffer>& names) {
    Buffer all;
    for (const Buffer& name : names) all.insert(all.end(), name.begin(), name.end());
    return all;
  }
  static Buffer look_up(fid_av* av, fi_addr_t address) {
    Buffer name(FI_NAME_MAX);
    std::size_t size = name.size();
    name.resize(fi_av_lookup(av, address, name.data(), &size) == 0 ? size : 0);
    return name;
  }
  [[nodiscard]] Buffer garbage() const { return pattern(a.name().size(), 1); }
};

TEST_F(AddressVector, BothTypesAndTheDefaultCarryTraffic) {
  for (const fi_av_type type : {FI_AV_MAP, FI_AV_TABLE, FI_AV_UNSPEC}) {
    Node c({.av_type = type});
    pass_message(c, a);
    pass_message(a, c);
  }
  fi_av_attr attr{.type = FI_AV_UNSPEC};
  fid_av* av = nullptr;
  must(fi_av_open(a.domain()->domain.get(), &attr, &av, nullptr));
  close_fid(&av->fid);
  EXPECT_NE(attr.type, FI_AV_UNSPEC);
}

TEST_F(AddressVector, IndicesRunOnAcrossCallsAndPastTheSizeHint) {
  const auto av = a.domain()->open_av({.type = FI_AV_TABLE, .count = 1});
  const Buffer names = joined({a.name(), b.name()});
  std::array<fi_addr_t, 2> addresses{};
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 0, nullptr, 0, nullptr), 0);
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, nullptr, FI_MORE, nullptr), 2);
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, addresses.data(), 0, nullptr), 2);
  EXPECT_EQ(addresses, (std::array<fi_addr_t, 2>{2, 3}));
  EXPECT_BYTES(look_up(av.get(), 0), a.name());
  EXPECT_BYTES(look_up(av.get(), 3), b.name());
  EXPECT_TRUE(look_up(av.get(), 4).empty());
}

TEST_F(AddressVector, RemovedIndicesAreReusedLowestFirst) {
  for (int copy = 0; copy < 4; ++copy) a.insert(b.name());
  std::array<fi_addr_t, 2> removed{3, 1};
  must(fi_av_remove(a.av(), removed.data(), removed.size(), 0));
  EXPECT_TRUE(look_up(a.av(), 1).empty());
  EXPECT_EQ(fi_tinject(a.ep(), nullptr, 0, 1, 0), -FI_EINVAL);
  EXPECT_EQ(fi_av_remove(a.av(), removed.data(), 1, 0), -FI_EINVAL);
  for (const fi_addr_t expected : {1, 3, 5}) EXPECT_EQ(a.insert(b.name()), expected);
}

TEST_F(AddressVector, PeerCanBeRemovedAndInsertedAgain) {
  for (int round = 0; round < 3; ++round) {
    a.done(a.tsend(to_b, {}, 1));
    b.done(b.tsend(to_a, {}, 2));
    EXPECT_EQ(b.done(b.trecv({}, 1, 0, to_a)).source, to_a);
    EXPECT_EQ(a.done(a.trecv({}, 2, 0, to_b)).source, to_b);
    must(fi_av_remove(a.av(), &to_b, 1, 0));
    to_b = a.insert(b.name());
  }
}

TEST_F(AddressVector, MessageSentJustBeforeRemovalArrives) {
  POST(fi_tinject(a.ep(), nullptr, 0, to_b, 1));
  must(fi_av_remove(a.av(), &to_b, 1, 0));
  EXPECT_EQ(b.done(b.trecv({}, 1)).source, to_a);
}

TEST_F(AddressVector, ReusedIndexLeadsToItsNewOwner) {
  Node c;
  pass_message(a, b);
  must(fi_av_remove(a.av(), &to_b, 1, 0));
  ASSERT_EQ(a.peer(c), to_b);
  pass_message(a, c);
  b.done(b.tsend(to_a, {}, 1));
  EXPECT_EQ(a.done(a.trecv({}, 1)).source, FI_ADDR_NOTAVAIL);
}

TEST_F(AddressVector, TwoIndicesForOnePeerShareItsOrder) {
  const fi_addr_t again = a.insert(b.name());
  const fi_addr_t back_again = b.insert(a.name());
  ASSERT_NE(again, to_b);
  for (std::uint64_t tag = 0; tag < 4; ++tag) a.done(a.tsend(tag % 2 == 0 ? again : to_b, {}, tag));
  for (std::uint64_t tag = 0; tag < 4; ++tag) {
    EXPECT_EQ(b.done(b.trecv({}, 0, kAnyTag, tag < 2 ? back_again : to_a)).tag, tag);
  }
  must(fi_av_remove(b.av(), &to_a, 1, 0));
  a.done(a.tsend(again, {}, 9));
  EXPECT_EQ(b.done(b.trecv({}, 9, 0, back_again)).source, back_again);
}

TEST_F(AddressVector, ForeignBytesFailTheirOwnEntryAlone) {
  Buffer damaged = b.name();
  damaged[damaged.size() / 2] ^= 1;
  const Buffer names = joined({garbage(), b.name(), damaged, Buffer(damaged.size())});
  std::array<fi_addr_t, 4> addresses{};
  std::array<int, 4> errors{-1, -1, -1, -1};
  EXPECT_EQ(fi_av_insert(a.av(), names.data(), 4, addresses.data(), FI_SYNC_ERR, errors.data()), 1);
  for (const std::size_t index : {0, 2, 3}) {
    EXPECT_EQ(addresses[index], FI_ADDR_NOTAVAIL);
    EXPECT_EQ(std::abs(errors[index]), FI_EINVAL);
  }
  EXPECT_EQ(errors[1], 0);
  a.done(a.tsend(addresses[1], {}, 1));
  b.done(b.trecv({}, 1));
}

TEST_F(AddressVector, LookupTruncatesAndTellsTheSize) {
  Buffer room(16, kGuard);
  std::size_t size = 8;
  EXPECT_EQ(fi_av_lookup(a.av(), to_b, room.data(), &size), 0);
  const Buffer name = b.name();
  EXPECT_EQ(size, name.size());
  EXPECT_BYTES(View(room).first(8), View(name).first(8));
  EXPECT_TRUE(holds_only(View(room).subspan(8), kGuard));
}

TEST_F(AddressVector, PrintedAddressCanBeInsertedByName) {
  std::array<char, 512> text{};
  std::size_t size = text.size();
  EXPECT_EQ(fi_av_straddr(a.av(), b.name().data(), text.data(), &size), text.data());
  EXPECT_EQ(size, std::strlen(text.data()) + 1);

  std::array<char, 8> cut_short{};
  std::size_t needed = cut_short.size();
  fi_av_straddr(a.av(), b.name().data(), cut_short.data(), &needed);
  EXPECT_EQ(needed, size);
  EXPECT_EQ(std::string(cut_short.data()), std::string(text.data(), 7));

  fi_addr_t address = FI_ADDR_NOTAVAIL;
  ASSERT_EQ(fi_av_insertsvc(a.av(), text.data(), nullptr, &address, 0, nullptr), 1);
  EXPECT_BYTES(look_up(a.av(), address), b.name());
}

TEST_F(AddressVector, HostNamesAreNoAddresses) {
  fi_addr_t address = 0;
  EXPECT_LE(fi_av_insertsvc(a.av(), "localhost", "5000", &address, 0, nullptr), 0);
  EXPECT_LE(fi_av_insertsym(a.av(), "localhost", 1, "5000", 1, &address, 0, nullptr), 0);
  EXPECT_TRUE(look_up(a.av(), to_b + 1).empty());
}

TEST_F(AddressVector, AsynchronousInsertReportsErrorsAndThenOneEvent) {
  const auto eq = a.domain()->open_eq();
  const auto av = a.domain()->open_av({.type = FI_AV_TABLE, .flags = FI_EVENT});
  const Buffer names = joined({b.name(), garbage()});
  std::array<fi_addr_t, 2> addresses{};
  const Op context = a.op();
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, addresses.data(), 0, context), -FI_ENOEQ);
  must(fi_av_bind(av.get(), &eq->fid, 0));
  EXPECT_EQ(fi_close(&eq->fid), -FI_EBUSY);
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, addresses.data(), 0, context), 0);

  std::uint32_t event = 0;
  fi_eq_entry entry{};
  const auto read = [&] { return fi_eq_read(eq.get(), &event, &entry, sizeof entry, 0); };
  ASSERT_EQ(retry(read), -FI_EAVAIL);
  fi_eq_err_entry error{};
  must(fi_eq_readerr(eq.get(), &error, 0));
  EXPECT_EQ(error.context, context);
  EXPECT_EQ(error.data, 1U);
  EXPECT_EQ(error.err, FI_EINVAL);
  EXPECT_STRNE(fi_eq_strerror(eq.get(), error.prov_errno, error.err_data, nullptr, 0), "");
  ASSERT_EQ(retry(read), static_cast<ssize_t>(sizeof entry));
  EXPECT_EQ(event, FI_AV_COMPLETE);
  EXPECT_EQ(entry.fid, &av->fid);
  EXPECT_EQ(entry.context, context);
  EXPECT_EQ(entry.data, 1U);
  EXPECT_EQ(addresses, (std::array<fi_addr_t, 2>{0, FI_ADDR_NOTAVAIL}));
}

TEST_F(AddressVector, SharingByNameIsRefused) {
  fi_av_attr attr{.type = FI_AV_TABLE, .name = "shared"};
  fid_av* av = nullptr;
  EXPECT_EQ(fi_av_open(a.domain()->domain.get(), &attr, &av, nullptr), -FI_ENOSYS);
}

TEST_F(AddressVector, HundredThousandInsertionsConnectNothing) {
  const Buffer name = b.name();
  EXPECT_LE(name.size(), 64U);
  const std::size_t descriptors = open_descriptors();
  const Buffer names = joined(std::vector(1000, name));
  for (int batch = 0; batch < 100; ++batch)
    ASSERT_EQ(fi_av_insert(a.av(), names.data(), 1000, nullptr, 0, nullptr), 1000);
  EXPECT_TRUE(a.quiet());
  EXPECT_EQ(open_descriptors(), descriptors);
  a.done(a.tsend(100'000, {}, 1));
  b.done(b.trecv({}, 1));
}

}  // namespace
}  // namespace weft::test
