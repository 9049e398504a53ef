// Random RMA, atomics, fences, registrations and closes, compared with one flat array.
#include <cstring>
#include <list>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class MemoryTrial {
 public:
  explicit MemoryTrial(std::uint64_t seed) : dice_(seed), model_(pattern(kMemory, seed)), memory_(model_) {}

  void run() {
    for (int round = 0; round < 30 && !testing::Test::HasFailure(); ++round) {
      for (int change = round == 0 ? 6 : 1; change > 0; --change) close_and_maybe_register();
      Node& origin = *dice_.pick({nodes_.hub.get(), nodes_.near.get(), nodes_.far.get(), nodes_.far.get()});
      for (std::size_t left = 1 + dice_.below(16); left > 0; --left) post(origin);
      finish(origin);
    }
  }

 private:
  static constexpr std::size_t kMemory = 192 * KiB;
  static constexpr std::size_t kKeys = 4;
  static constexpr std::size_t kWord = sizeof(std::uint64_t);

  enum class Kind { write, read, add, fetch_add, swap_if_equal };
  struct Window {
    std::size_t start = 0;
    std::size_t size = 0;
    std::uint64_t access = 0;
    Region region;
  };
  struct Access {
    Kind kind;
    std::size_t start = 0;
    std::size_t size = 0;
    bool allowed = false;
    Buffer operand;
    std::uint64_t compare = 0;
    Buffer result;
    Buffer expected;
    Op op = nullptr;

    [[nodiscard]] bool atomic() const { return kind != Kind::write && kind != Kind::read; }
    [[nodiscard]] std::uint64_t rights() const {
      return (kind != Kind::read ? FI_REMOTE_WRITE : 0) |
             (kind != Kind::write && kind != Kind::add ? FI_REMOTE_READ : 0);
    }
    /// Only reads among themselves and atomics among themselves need no fence.
    [[nodiscard]] bool races_with(const Access& other) const {
      const bool ordered = (atomic() && other.atomic()) || (kind == Kind::read && other.kind == Kind::read);
      return !ordered && start < other.start + other.size && other.start < start + size;
    }
  };

  void close_and_maybe_register() {
    const std::uint64_t key = dice_.below(kKeys);
    Window& window = windows_[key];
    window = {};
    if (dice_.one_in(6)) return;
    window.start = dice_.below(kMemory / 4 / kWord) * kWord;
    window.size = 64 + dice_.below(dice_.one_in(4) ? 2000 : kMemory - window.start - 64);
    window.access =
        dice_.one_in(4) ? dice_.pick({FI_REMOTE_READ, FI_REMOTE_WRITE}) : FI_REMOTE_READ | FI_REMOTE_WRITE;
    window.region = nodes_.hub->expose(View(memory_).subspan(window.start, window.size), window.access, key);
  }

  void post(Node& origin) {
    const std::uint64_t key = dice_.below(kKeys);
    const Window& window = windows_[key];
    Access& access =
        batch_.emplace_back(Access{dice_.pick({Kind::write, Kind::write, Kind::read, Kind::read, Kind::add,
                                               Kind::fetch_add, Kind::swap_if_equal})});
    access.size =
        access.atomic() ? kWord : 1 + dice_.below(dice_.pick<std::size_t>({16, 200, 5000, 100'000}));
    // Most offsets are small, so that operations meet.
    std::size_t offset = dice_.below(dice_.one_in(4) ? window.size + 16 : 32);
    if (access.atomic()) offset -= offset % kWord;
    access.start = window.start + offset;
    access.allowed =
        offset + access.size <= window.size && (window.access & access.rights()) == access.rights();
    access.operand = pattern(access.size, dice_.bits());
    access.result = Buffer(access.size, kGuard);
    if (access.allowed) apply(access);

    const bool fenced =
        dice_.one_in(10) || std::any_of(unfenced_.begin(), unfenced_.end(),
                                        [&](const Access* other) { return access.races_with(*other); });
    if (fenced) unfenced_.clear();
    unfenced_.push_back(&access);
    issue(origin, access, {offset, key}, fenced ? FI_FENCE : 0);
  }

  void apply(Access& access) {
    std::uint8_t* place = model_.data() + access.start;
    if ((access.rights() & FI_REMOTE_READ) != 0) access.expected.assign(place, place + access.size);
    if (access.kind == Kind::write) std::memcpy(place, access.operand.data(), access.size);
    if (!access.atomic()) return;
    std::uint64_t word = 0;
    std::uint64_t operand = 0;
    std::memcpy(&word, place, kWord);
    std::memcpy(&operand, access.operand.data(), kWord);
    access.compare = word + dice_.below(2);
    if (access.kind != Kind::swap_if_equal) {
      word += operand;
    } else if (access.compare == word) {
      word = operand;
    }
    std::memcpy(place, &word, kWord);
  }

  void issue(Node& origin, Access& access, Remote at, std::uint64_t flags) {
    const fi_addr_t to = origin.peer(*nodes_.hub);
    const std::uint64_t level = dice_.pick({0ULL, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE});
    if (!access.atomic()) {
      access.op = access.kind == Kind::read ? origin.read(to, access.result, at, flags)
                                            : origin.write(to, access.operand, at, flags | level);
      return;
    }
    const fi_ioc operand{access.operand.data(), 1};
    const fi_ioc compare{&access.compare, 1};
    fi_ioc result{access.result.data(), 1};
    const fi_rma_ioc target{at.address, 1, at.key};
    access.op = origin.op();
    const fi_msg_atomic message{
        &operand,  nullptr, 1,         to,
        &target,   1,       FI_UINT64, access.kind == Kind::swap_if_equal ? FI_CSWAP : FI_SUM,
        access.op, 0};
    if (access.kind == Kind::add) {
      POST(fi_atomicmsg(origin.ep(), &message, flags | level));
    } else if (access.kind == Kind::fetch_add) {
      POST(fi_fetch_atomicmsg(origin.ep(), &message, &result, nullptr, 1, flags));
    } else {
      POST(fi_compare_atomicmsg(origin.ep(), &message, &compare, nullptr, 1, &result, nullptr, 1, flags));
    }
  }

  void finish(Node& origin) {
    origin.done(origin.send(origin.peer(*nodes_.hub), {}, FI_FENCE | FI_DELIVERY_COMPLETE));
    EXPECT_BYTES(memory_, model_);
    for (const Access& access : batch_) {
      SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(access.kind) << ", " << access.size
                                      << " bytes at " << access.start);
      EXPECT_EQ(origin.wait(access.op).err, access.allowed ? 0 : FI_EACCES);
      EXPECT_BYTES(access.result, access.expected.empty() ? Buffer(access.size, kGuard) : access.expected);
    }
    EXPECT_FALSE(origin.poll().has_value());
    unfenced_.clear();
    batch_.clear();
  }

  Dice dice_;
  Buffer model_;
  Buffer memory_;
  std::list<Access> batch_;
  std::vector<const Access*> unfenced_;
  MixedLinks nodes_;
  std::array<Window, kKeys> windows_;
};

TEST(MemoryModel, AgreesWithRandomOneSidedTraffic) {
  for_seeds(4, [](std::uint64_t seed) { MemoryTrial(seed).run(); });
}

}  // namespace
}  // namespace weft::test
