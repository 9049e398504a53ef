#include "simulated_network.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "base/descriptor.hpp"
#include "heap.hpp"

namespace weft::sim {
namespace {

SimulatedNetwork* network = nullptr;
std::vector<std::unique_ptr<int>> leaked;

MemoryRange range_of(const Transfer& transfer) {
  return {reinterpret_cast<std::uintptr_t>(transfer.local), transfer.size};
}

}  // namespace

class SimulatedNetwork::Memory final : public Registrar {
  struct Entry final : Registration {
    ~Entry() override {
      network->settle_writes();
      network->grants_.erase(remote.key);
    }
  };

  std::unique_ptr<Registration> enroll(MemoryRange range, Access access, Purpose purpose) noexcept override {
    const Fallible never(false);
    if (network->refused_registrations_ != 0) {
      --network->refused_registrations_;
      errno = network->random_.pick({ENOMEM, EFAULT});
      return nullptr;
    }
    auto entry = std::make_unique<Entry>();
    entry->range = range;
    entry->remote = {range.start, ++network->last_key_};
    network->grants_[entry->remote.key] = {range, access, purpose};
    return entry;
  }
};

struct SimulatedNetwork::End final : Channel {
  bool send(Head head, Bytes body, Urgency urgency) noexcept override;
  bool start(Transfer& transfer) noexcept override;
  void close() noexcept override;
  /// Carries out one of the started transfers.
  void run_transfer();
  [[nodiscard]] bool may_report_closure() const;
  [[nodiscard]] bool has_news() const;
  void wake() const;

  Wire* wire = nullptr;
  End* other = nullptr;
  /// Null until the set-up has arrived, and once the closure has been reported.
  Port* port = nullptr;
  int node = -1;
  bool announced = false;
  /// The other end closed, but this one takes it for a break that lost nothing.
  bool misled = false;
  /// The first `arrived` can be delivered.
  std::deque<std::vector<std::byte>> inbox;
  std::size_t arrived = 0;
  std::vector<Transfer*> started;
  std::deque<std::pair<Transfer*, int>> finished;
};

struct SimulatedNetwork::Wire {
  enum class State {
    requested,
    open,
    /// Takes nothing more and loses nothing, so its ends may connect again.
    draining,
    severed
  };
  [[nodiscard]] bool joins(int node, int other) const {
    return std::minmax(node, other) == std::minmax(ends[0].node, ends[1].node);
  }

  std::size_t number = 0;
  State state = State::requested;
  bool answered = false;
  Address caller;
  EndpointId callee = 0;
  /// The caller's first.
  std::array<End, 2> ends;
};

class SimulatedNetwork::Port final : public Link {
 public:
  explicit Port(LinkHost& host) : host_(host) {}
  ~Port() override {
    leave(false);
    for (End* end : ends) end->port = nullptr;
  }

  /// Ends all wires. Only a death loses what was sent.
  void leave(bool dies) {
    network->ports_.erase(self_.id);
    dead = true;
    for (End* end : ends) {
      End& other = *end->other;
      if (dies)
        other.inbox.resize(other.arrived + network->random_.below(other.inbox.size() - other.arrived + 1));
      network->sever(*end->wire);
    }
  }

  void wake() {
    if (std::exchange(armed_, false)) signal_.raise();
  }

  const int node = network->next_node_;
  bool dead = false;
  std::vector<End*> ends;

 private:
  [[nodiscard]] LinkTraits traits() const noexcept override { return network->traits_; }
  void write_address(std::span<std::byte> part) const override { part[0] = static_cast<std::byte>(node); }
  void start(const Address& self) override {
    self_ = self;
    network->ports_[self.id] = this;
  }

  Channel& connect(const Address& peer) override {
    const Fallible never(false);
    const int callee = static_cast<int>(peer.network[0]);
    Wire& wire = network->wires_.emplace_back();
    wire.number = ++network->wires_made_;
    wire.caller = self_;
    wire.callee = peer.id;
    for (std::size_t side = 0; side < 2; ++side) {
      End& end = wire.ends[side];
      end.wire = &wire;
      end.other = &wire.ends[1 - side];
      end.node = side == 0 ? node : callee;
      end.max_body = network->max_body_;
    }
    if (dead) wire.state = Wire::State::severed;
    wire.ends[0].port = this;
    return *ends.emplace_back(wire.ends.data());
  }

  /// A new channel says nothing until the closure of an older one to that peer has been reported.
  [[nodiscard]] bool held_back(const End& end) const {
    return std::any_of(ends.begin(), ends.end(), [&](const End* older) {
      return older->wire->number < end.wire->number && older->other->node == end.other->node &&
             older->wire->state > Wire::State::open;
    });
  }

  void report(End& end) {
    Wire& wire = *end.wire;
    const bool calls = &end == wire.ends.data();
    if (!end.announced && (wire.answered || !calls)) {
      end.announced = true;
      calls ? host_.on_ready(end) : host_.on_accepted(end, wire.caller);
    }
    for (std::size_t batch = 1 + network->random_.below(8); batch != 0 && end.announced && end.arrived != 0;
         --batch) {
      const std::vector<std::byte> frame = std::move(end.inbox.front());
      end.inbox.pop_front();
      --end.arrived;
      end.other->wake();
      host_.on_frame(end, frame);
    }
    while (!end.finished.empty()) {
      const auto [transfer, error] = end.finished.front();
      end.finished.pop_front();
      host_.on_transfer(end, *transfer, error);
    }
    if (!end.may_report_closure()) return;
    std::erase(ends, &end);
    end.port = nullptr;
    host_.on_closed(
        end, {FI_ECONNRESET, "the simulated wire broke", end.misled || wire.state == Wire::State::draining});
  }

  void poll() noexcept override {
    for (std::size_t i = 0; i < ends.size(); ++i) {
      if (ends[i]->has_news() && !held_back(*ends[i])) report(*ends[i]);
    }
  }

  [[nodiscard]] bool drained() noexcept override {
    return std::none_of(ends.begin(), ends.end(), [](const End* end) {
      return end->wire->state == Wire::State::requested && !end->other->inbox.empty();
    });
  }

  [[nodiscard]] int wait_descriptor() const noexcept override { return signal_.descriptor(); }
  [[nodiscard]] bool arm() noexcept override {
    signal_.clear();
    armed_ = true;
    return std::none_of(ends.begin(), ends.end(),
                        [&](const End* end) { return end->has_news() && !held_back(*end); });
  }

  std::shared_ptr<Registrar> registrar() override { return std::make_shared<Memory>(); }

  LinkHost& host_;
  Address self_;
  Signal signal_;
  bool armed_ = false;
};

void SimulatedNetwork::End::wake() const {
  if (port != nullptr) port->wake();
}

bool SimulatedNetwork::End::may_report_closure() const {
  return inbox.empty() && started.empty() && finished.empty() &&
         (wire->state == Wire::State::severed ||
          (wire->state == Wire::State::draining && other->inbox.empty()));
}

bool SimulatedNetwork::End::has_news() const {
  const bool may_announce = wire->answered || this != wire->ends.data();
  return (announced ? arrived != 0 : may_announce) || !finished.empty() || may_report_closure();
}

bool SimulatedNetwork::End::send(Head head, Bytes body, Urgency urgency) noexcept {
  const Fallible never(false);
  network->complain(port == nullptr, "a frame was sent on a closed channel");
  network->complain(head.empty() || head.size() > kMaxHeadWords || body.size() > max_body,
                    "a frame is too large");
  if (network->varies_max_body_) max_body = kLeastMaxBody + network->random_.below(network->max_body_);
  if (wire->state == Wire::State::severed) return network->random_.one_in(2);
  const std::size_t room = network->depth_ + (urgency == Urgency::reply ? 2 : 0);
  if (wire->state == Wire::State::draining || other->inbox.size() >= room) return false;

  const Bytes head_bytes = std::as_bytes(head);
  std::vector<std::byte>& frame = other->inbox.emplace_back(head_bytes.size() + body.size());
  std::copy(body.begin(), body.end(), std::copy(head_bytes.begin(), head_bytes.end(), frame.begin()));
  if (network->plant_ != Plant::none && network->random_.one_in(4)) network->plant_in(*other);
  return true;
}

bool SimulatedNetwork::End::start(Transfer& transfer) noexcept {
  const Fallible never(false);
  const LinkTraits& traits = network->traits_;
  const Level needed = transfer.purpose == Purpose::message ? Level::bulk : Level::one_sided;
  network->complain(port == nullptr || traits.level < needed, "a transfer was started where there are none");
  network->complain(transfer.kind != Transfer::Kind::flush && transfer.size - 1 >= traits.max_transfer,
                    "a transfer has a wrong size");
  if (wire->state != Wire::State::open || started.size() + finished.size() >= network->depth_) return false;
  started.push_back(&transfer);
  return true;
}

void SimulatedNetwork::End::run_transfer() {
  std::swap(started[network->random_.below(started.size())], started.back());
  Transfer& transfer = *started.back();
  const bool reads = transfer.kind == Transfer::Kind::read;
  const auto granted = [](std::uint64_t key, MemoryRange range, Access access, Purpose purpose) {
    const auto found = network->grants_.find(key);
    return found != network->grants_.end() && found->second.range.covers(range) &&
           found->second.access.covers(access) && found->second.purpose == purpose;
  };
  network->complain(transfer.registration != nullptr
                        ? !granted(transfer.registration->remote.key, range_of(transfer),
                                   {.local_write = reads}, Purpose::message)
                        : transfer.size > network->traits_.max_unregistered,
                    "a transfer's local memory is not registered");

  auto* const remote = reinterpret_cast<std::byte*>(transfer.remote.address);
  int error = 0;
  if (transfer.kind == Transfer::Kind::flush) {
    network->settle_writes();
  } else if (!granted(transfer.remote.key, {transfer.remote.address, transfer.size},
                      {.remote_read = reads, .remote_write = !reads}, transfer.purpose)) {
    if (transfer.purpose == Purpose::message) return network->sever(*wire);
    error = FI_EACCES;
  } else if (reads) {
    std::memcpy(transfer.local, remote, transfer.size);
  } else {
    network->unsettled_writes_.emplace_back(remote,
                                            std::vector(transfer.local, transfer.local + transfer.size));
  }
  started.pop_back();
  finished.emplace_back(&transfer, error);
}

void SimulatedNetwork::End::close() noexcept {
  other->misled = wire->state == Wire::State::open && network->random_.one_in(2);
  inbox.clear();
  network->sever(*wire);
}

SimulatedNetwork::SimulatedNetwork(World& world, Plant plant)
    : random_(world.random),
      plant_(plant),
      traits_{.level = random_.pick({Level::frames, Level::bulk, Level::one_sided}),
              .eager_limit = random_.pick<std::size_t>({0, 300, 1000, 5000}),
              .least_fragment = random_.pick<std::size_t>({1, 256, SIZE_MAX, SIZE_MAX}),
              .max_transfer = random_.pick<std::size_t>({200, 1000, 1 << 20}),
              .max_unregistered = random_.pick<std::size_t>({0, 128, 1000})},
      depth_(random_.pick<std::size_t>({1, 2, 8, 64})),
      max_body_(random_.pick<std::size_t>({kLeastMaxBody, 500, 8192})),
      varies_max_body_(random_.one_in(3)) {
  static constexpr LinkType kType{
      .name = "simulated",
      .code = 200,
      .reach = Reach::network,
      .survey =
          [] { return LinkSurvey{.state = LinkSurvey::State::usable, .level = network->traits_.level}; },
      .open = [](const LinkContext& context) -> std::unique_ptr<Link> {
        return std::make_unique<Port>(context.host);
      }};
  network = this;
  world.use(kType);
}

SimulatedNetwork::~SimulatedNetwork() = default;

void SimulatedNetwork::complain(bool wrong, const char* what) {
  if (wrong) complaint_ = what;
}

std::string SimulatedNetwork::complaint(bool closed) {
  complain(closed && !(grants_.empty() && ports_.empty()), "a registration or a link is left");
  return complaint_;
}

void SimulatedNetwork::settle_writes() {
  for (const auto& [place, bytes] : unsettled_writes_) std::copy(bytes.begin(), bytes.end(), place);
  unsettled_writes_.clear();
}

void SimulatedNetwork::sever(Wire& wire) {
  const Fallible never(false);
  wire.answered = wire.answered || wire.state == Wire::State::open;
  wire.state = Wire::State::severed;
  for (End& end : wire.ends) {
    end.arrived = end.inbox.size();
    for (Transfer* transfer : std::exchange(end.started, {})) end.finished.emplace_back(transfer, FI_EIO);
    end.wake();
  }
}

bool SimulatedNetwork::step() {
  std::erase_if(
      wires_, [](const Wire& wire) { return wire.ends[0].port == nullptr && wire.ends[1].port == nullptr; });
  End* chosen = nullptr;
  std::size_t candidates = 0;
  for (Wire& wire : wires_) {
    for (End& end : wire.ends) {
      const bool waits = end.arrived != end.inbox.size() || !end.started.empty() ||
                         (!wire.answered && wire.state != Wire::State::severed);
      if (waits && random_.one_in(++candidates)) chosen = &end;
    }
  }
  if (chosen == nullptr || random_.one_in(16)) settle_writes();
  if (chosen == nullptr) return false;

  Wire& wire = *chosen->wire;
  if (wire.state == Wire::State::requested) {
    const auto callee = ports_.find(wire.callee);
    if (callee == ports_.end()) {
      sever(wire);
    } else {
      wire.state = Wire::State::open;
      wire.ends[1].port = callee->second;
      callee->second->ends.push_back(&wire.ends[1]);
    }
  } else if (!chosen->started.empty() && random_.one_in(2)) {
    chosen->run_transfer();
  } else if (chosen->arrived != chosen->inbox.size() && random_.one_in(wire.answered ? 1 : 2)) {
    chosen->arrived += 1 + random_.below(chosen->inbox.size() - chosen->arrived);
  } else {
    wire.answered = true;
  }
  for (const End& end : wire.ends) end.wake();
  return true;
}

void SimulatedNetwork::kill(int node) {
  const auto found =
      std::find_if(ports_.begin(), ports_.end(), [&](const auto& port) { return port.second->node == node; });
  found->second->leave(true);
}

bool SimulatedNetwork::disturb(int node, int other) {
  for (Wire& wire : wires_) {
    if (!wire.joins(node, other) || wire.state > Wire::State::open || random_.one_in(4)) continue;
    const bool keeps_all = wire.answered && random_.one_in(2);
    for (End& end : wire.ends) {
      if (!keeps_all) end.inbox.resize(random_.below(end.inbox.size() + 1));
    }
    sever(wire);
    if (keeps_all) wire.state = Wire::State::draining;
  }
  return true;
}

void SimulatedNetwork::forge(int from, int to, Bytes frame) {
  for (Wire& wire : wires_) {
    if (!wire.joins(from, to) || wire.state != Wire::State::open) continue;
    wire.ends[wire.ends[0].node == to ? 0 : 1].inbox.emplace_back(frame.begin(), frame.end());
    return;
  }
}

void SimulatedNetwork::plant_in(End& receiver) {
  auto& inbox = receiver.inbox;
  if (plant_ == Plant::drop) inbox.pop_back();
  if (plant_ == Plant::duplicate) inbox.push_back(inbox.back());
  if (plant_ == Plant::reorder) std::swap(inbox.front(), inbox.back());
  if (plant_ == Plant::corrupt) inbox.back().back() ^= std::byte{1};
  if (plant_ == Plant::leak) leaked.push_back(std::make_unique<int>());
}

}  // namespace weft::sim
