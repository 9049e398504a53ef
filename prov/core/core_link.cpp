// The link as the framework sees it, and the sharing of the provider between the caller and the control
// thread.
//
// While the caller polls, the control thread only looks in now and then: if it watched the provider's
// descriptor, every message would wake it. Once the caller stops, idles or sleeps, it takes over.
#include "core_link.hpp"

#include <algorithm>

#include "base/descriptor.hpp"
#include "exchange.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;
using Duration = Control::Clock::duration;

constexpr Duration kShortestNap = 250us;
/// How long work can wait when no descriptor announces it.
constexpr Duration kLongestNap = 16ms;
/// With idle channels, one poll in this many goes to the provider.
constexpr unsigned kIdleStride = 64;
/// Bounds the control thread's turn, because other links wait for it.
constexpr int kRoundsPerTurn = 64;

class CoreLink final : public Link {
 public:
  explicit CoreLink(const LinkContext& context)
      : control_(context.control),
        domain_(std::make_shared<Domain>(choose())),
        exchange_(std::in_place, *domain_, context),
        timer_(control_.timer([this] { serve(); })) {}

  ~CoreLink() override {
    {
      // reset() clears the pointer before it waits for a running handler, which uses that pointer.
      const std::lock_guard control(control_);
      watch_.reset();
      timer_.reset();
      exchange_->stop_timer();
    }
    const std::lock_guard guard(domain_->mutex);
    exchange_.reset();
  }

  LinkTraits traits() const noexcept override { return domain_->choice.traits; }

  std::shared_ptr<Registrar> registrar() override {
    return traits().level == Level::frames ? nullptr : domain_;
  }

  void write_address(std::span<std::byte> part) const override {
    std::copy(port_.name().begin(), port_.name().end(), part.begin());
  }

  void start(const Address& self) override {
    exchange_->set_address(self);
    watch_ = control_.watch(port_.doorbell().descriptor(), [this] { serve(); });
    timer_->start(0ms);
  }

  Channel& connect(const Address& peer) override {
    if (const std::lock_guard guard(domain_->mutex); port_.dormant()) port_.replenish(0);
    Channel& channel = exchange_->connect(peer);
    timer_->start(kShortestNap);
    return channel;
  }

  void poll() noexcept override {
    const Exchange::Pace pace = exchange_->pace();
    if (pace == Exchange::Pace::no_channels) return;
    if (pace == Exchange::Pace::idle && ++skipped_ % kIdleStride != 0) return;
    exchange_->poll();
  }

  bool drained() noexcept override { return exchange_->drained(); }

  int wait_descriptor() const noexcept override { return wake_.descriptor(); }

  bool arm() noexcept override {
    {
      const std::lock_guard guard(domain_->mutex);
      if (std::exchange(raised_, false)) wake_.clear();
      armed_ = true;
      if (exchange_->pace() == Exchange::Pace::no_channels) return true;
      if (exchange_->has_news() || take_over() || exchange_->has_news()) return false;
      nap_ = kShortestNap;
      exchange_->take_polled();
    }
    timer_->start(kShortestNap);
    return true;
  }

 private:
  /// Drives the provider until it can be slept on. Returns whether anything happened.
  bool take_over() noexcept {
    port_.listen(true);
    int round = 0;
    while (round < kRoundsPerTurn && (exchange_->drive() || !port_.may_sleep())) ++round;
    return round != 0;
  }

  /// The control thread's turn.
  void serve() noexcept {
    const Control::Clock::time_point now = control_.now();
    const std::lock_guard guard(domain_->mutex);
    const bool rang = port_.listening() && port_.doorbell().clear();
    if (port_.dormant()) {
      port_.listen(true);
      if (!rang && port_.listening()) return;
      port_.replenish(0);
    }
    const bool polled = exchange_->take_polled();
    const bool caller_drives = polled && !armed_;
    if (caller_drives) port_.listen(false);
    const bool eventful = !caller_drives && (take_over() || rang);

    if (now >= next_sweep_) {
      next_sweep_ = now + exchange_->sweep_period();
      exchange_->sweep();
    }
    // A caller that armed and then went on polling takes the news itself, but its request must still end.
    if (armed_ && (exchange_->has_news() || (rang && polled))) {
      armed_ = false;
      raised_ = true;
      wake_.raise();
    }

    // Naps go on after an edge, because the provider may have left work that brings no other.
    const bool announced = port_.listening() && !exchange_->blocked();
    nap_ = eventful ? kShortestNap : std::min(2 * nap_, announced ? Duration(1s) : kLongestNap);
    if (exchange_->pace() != Exchange::Pace::no_channels) {
      timer_->start(std::min(nap_, next_sweep_ - now));
    } else if (nap_ < 1s) {
      timer_->start(nap_);
    }
  }

  Control& control_;
  const std::shared_ptr<Domain> domain_;
  /// Optional only so that it can be destroyed under the mutex, which registrations share.
  std::optional<Exchange> exchange_;
  Port& port_ = exchange_->port();
  unsigned skipped_ = 0;

  // Under the domain's mutex.
  Signal wake_;
  bool armed_ = false;
  bool raised_ = false;
  Duration nap_ = kLongestNap;
  Control::Clock::time_point next_sweep_;

  std::unique_ptr<Control::Timer> timer_;
  std::unique_ptr<Control::Subscription> watch_;
};

LinkSurvey survey() {
  try {
    const Choice choice = choose();
    return {.state = LinkSurvey::State::usable,
            .level = choice.traits.level,
            .device = choice.info->domain_attr->name,
            .network_type = choice.provider};
  } catch (const Error& error) {
    if (error.code() == FI_EINVAL) throw;
    return {.cause = error.what()};
  }
}

std::unique_ptr<Link> open(const LinkContext& context) { return std::make_unique<CoreLink>(context); }

}  // namespace

constinit const LinkType kLinkType{"core", 3, Reach::network, kSettings, survey, open};

}  // namespace weft::core
