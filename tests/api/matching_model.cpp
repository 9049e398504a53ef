// Random sends, receives, peeks and cancellations, compared with two plain lists.
#include <list>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class MatchingTrial {
 public:
  explicit MatchingTrial(std::uint64_t seed) : dice_(seed) {}

  void run() {
    // Phases that lean one way make each queue deep in turn.
    for (const std::size_t sends_in_ten : {1, 7, 3, 2}) {
      for (int step = 0; step < 40; ++step) {
        if (dice_.below(10) < sends_in_ten) {
          send_burst();
        } else if (dice_.one_in(8)) {
          dice_.one_in(2) ? peek() : cancel_any();
        } else {
          post(random_receive());
        }
      }
    }
    while (!posted_.empty()) cancel_any();
    while (!unexpected_.empty()) {
      post({.tagged = unexpected_.front()->tagged, .ignore = 0xff, .room = Buffer(kLarge)});
    }
    for (const Receive& receive : receives_) check(receive);
    for (const Message& message : messages_) message.sender->done(message.op);
    EXPECT_TRUE(hub().quiet());
  }

 private:
  struct Message {
    Node* sender;
    bool tagged;
    std::uint64_t tag;
    std::uint64_t serial;
    Buffer data;
    Op op = nullptr;
  };
  struct Receive {
    /// Null for any.
    Node* sender = nullptr;
    bool tagged = true;
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
    Buffer room;
    Op op = nullptr;
    const Message* match = nullptr;

    [[nodiscard]] bool accepts(const Message& message) const {
      return (sender == nullptr || sender == message.sender) && tagged == message.tagged &&
             (!tagged || ((tag ^ message.tag) & ~ignore) == 0);
    }
  };

  Node& hub() const { return *nodes_.hub; }
  Node* random_sender() { return dice_.pick({nodes_.hub.get(), nodes_.near.get(), nodes_.far.get()}); }
  std::size_t random_size() {
    return dice_.one_in(12) ? kLarge / 2 : dice_.below(dice_.pick<std::size_t>({40, 300, 5000, 40'000}));
  }
  fi_addr_t source_of(const Receive& receive) const {
    return receive.sender != nullptr ? hub().peer(*receive.sender) : FI_ADDR_UNSPEC;
  }
  Receive random_receive() {
    return {dice_.one_in(2) ? random_sender() : nullptr, !dice_.one_in(5), dice_.below(8),
            dice_.pick<std::uint64_t>({0, 0, 1, 6, 0x100, 0xff}),
            Buffer(dice_.one_in(4) ? random_size() : kLarge / 2)};
  }
  auto oldest_for(const Receive& receive) {
    return std::find_if(unexpected_.begin(), unexpected_.end(),
                        [&](const Message* message) { return receive.accepts(*message); });
  }

  /// Only one sender has messages under way at a time, so the order of arrival is known.
  void send_burst() {
    Node& sender = *random_sender();
    const fi_addr_t to = sender.peer(hub());
    hub().peer(sender);
    for (std::size_t left = 1 + dice_.below(3); left > 0; --left) {
      const std::uint64_t serial = messages_.size();
      messages_.push_back(
          {&sender, !dice_.one_in(5), dice_.below(8), serial, pattern(random_size(), serial)});
      Message& message = messages_.back();
      const std::uint64_t flags = FI_REMOTE_CQ_DATA | dice_.pick({0ULL, FI_MORE, FI_DELIVERY_COMPLETE});
      message.op = message.tagged ? sender.tsend(to, message.data, message.tag, flags, serial)
                                  : sender.send(to, message.data, flags, serial);
      const auto taker = std::find_if(posted_.begin(), posted_.end(),
                                      [&](const Receive* receive) { return receive->accepts(message); });
      if (taker == posted_.end()) {
        unexpected_.push_back(&message);
      } else {
        (*taker)->match = &message;
        posted_.erase(taker);
      }
    }
    await_arrivals(sender, hub());
  }

  void post(Receive wanted) {
    Receive& receive = receives_.emplace_back(std::move(wanted));
    receive.op = receive.tagged ? hub().trecv(receive.room, receive.tag, receive.ignore, source_of(receive))
                                : hub().recv(receive.room, source_of(receive));
    const auto oldest = oldest_for(receive);
    if (oldest == unexpected_.end()) {
      posted_.push_back(&receive);
    } else {
      receive.match = *oldest;
      unexpected_.erase(oldest);
    }
  }

  void peek() {
    Receive probe = random_receive();
    probe.tagged = true;
    const bool discard = dice_.one_in(2);
    const Completion entry = hub().wait(
        hub().trecv({}, probe.tag, probe.ignore, source_of(probe), FI_PEEK | (discard ? FI_DISCARD : 0)));
    const auto oldest = oldest_for(probe);
    ASSERT_EQ(entry.err, oldest == unexpected_.end() ? FI_ENOMSG : 0);
    if (entry.err != 0) return;
    EXPECT_EQ(entry.data, (*oldest)->serial);
    if (discard) unexpected_.erase(oldest);
  }

  void cancel_any() {
    if (posted_.empty()) return;
    const auto victim = posted_.begin() + static_cast<std::ptrdiff_t>(dice_.below(posted_.size()));
    must(fi_cancel(&hub().ep()->fid, (*victim)->op));
    posted_.erase(victim);
  }

  void check(const Receive& receive) const {
    const Completion entry = hub().wait(receive.op);
    if (receive.match == nullptr) {
      EXPECT_EQ(entry.err, FI_ECANCELED);
      return;
    }
    const Message& message = *receive.match;
    const std::size_t size = std::min(message.data.size(), receive.room.size());
    ASSERT_EQ(entry.data, message.serial);
    EXPECT_EQ(entry.err, size < message.data.size() ? FI_ETRUNC : 0);
    EXPECT_EQ(entry.len, size);
    EXPECT_TRUE(entry.err != 0 || entry.source == hub().peer(*message.sender));
    EXPECT_BYTES(View(receive.room).first(size), View(message.data).first(size));
  }

  Dice dice_;
  std::list<Message> messages_;
  std::list<Receive> receives_;
  std::vector<const Message*> unexpected_;
  std::vector<Receive*> posted_;
  MixedLinks nodes_;
};

TEST(MatchingModel, AgreesAcrossSizesAndSenders) {
  for_seeds(3, [](std::uint64_t seed) { MatchingTrial(seed).run(); });
}

TEST(MatchingModel, AgreesPastTheBudgetForUnexpectedPayloads) {
  const ScopedSetting budget("UNEXPECTED_BUDGET", "64K");
  for_seeds(3, [](std::uint64_t seed) { MatchingTrial(~seed).run(); });
}

}  // namespace
}  // namespace weft::test
