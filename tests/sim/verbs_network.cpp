#include <cerrno>
#include <utility>

#include "fake_verbs.hpp"
#include "verbs/verbs_link.hpp"
#include "world.hpp"

namespace weft::sim {
namespace {

class VerbsNetwork final : public Network {
 public:
  explicit VerbsNetwork(World& world) : world_(world), random_(world.random) {
    fake::DeviceSpec device = fake::infiniband_device("fake0", 4);
    device.old_rxe = random_.one_in(4);
    device.max_inline = random_.pick<std::uint32_t>({0, 64, 828});
    // Small queues fill sooner, and take less time to make.
    device.max_cqe = random_.pick({63, 255});
    device.max_qp_wr = random_.pick({17, 64});
    fake::reset({device});
    fake::set_delayed(true);
    if (random_.one_in(2)) {
      fake::filter_datagrams([this](Bytes /*datagram*/) { return random_.pick({0U, 1U, 1U, 1U, 1U, 2U}); });
    }
    world.use(verbs::kLinkType);
  }
  ~VerbsNetwork() override { fake::reset(); }

 private:
  static constexpr std::initializer_list<fake::Call> kFallibleCalls{
      fake::Call::create_qp, fake::Call::modify_qp, fake::Call::create_ah, fake::Call::post_send};

  /// The link takes the largest buffers that it can pin.
  void expect(int node) override {
    fake::set_node(node);
    fake::limit_locked_bytes(fake::counters().locked_bytes +
                             (random_.pick<std::size_t>({100, 200, 600}) << 10));
  }

  bool step() override {
    const bool moved = fake::step(random_.word());
    if (random_.one_in(moved ? 8 : 2)) world_.control->run();
    return moved;
  }

  void kill(int node) override {
    fake::cut_off(node);
    interrupted_.erase(node);
  }

  bool disturb(int node, int /*other*/) override {
    if (random_.one_in(2)) {
      fake::fail_calls(random_.pick(kFallibleCalls), ENOMEM, 1, random_.below(4));
    } else {
      fake::cut_off(node);
      interrupted_.insert(node);
    }
    return false;
  }

  void hinder() override { fake::fail_calls(fake::Call::reg_mr, ENOMEM, random_.below(6)); }

  void heal() override {
    fake::limit_locked_bytes(SIZE_MAX);
    for (const int node : std::exchange(interrupted_, {})) fake::cut_off(node, false);
    fake::fail_calls(fake::Call::reg_mr, 0, 0);
  }

  std::string complaint(bool closed) override {
    const std::vector<std::string> violations = fake::take_violations();
    if (!violations.empty()) return violations.front();
    return closed && fake::counters().live_objects != 0 ? "verbs objects are left" : "";
  }

  [[nodiscard]] std::size_t large_size() const override { return 30000; }

  World& world_;
  Random& random_;
  std::set<int> interrupted_;
};

}  // namespace

std::unique_ptr<Network> make_verbs_network(World& world) { return std::make_unique<VerbsNetwork>(world); }

}  // namespace weft::sim
