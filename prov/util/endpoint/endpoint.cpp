#include "endpoint/endpoint.hpp"

#include "base/control_thread.hpp"
#include "base/reentry.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "endpoint/self_link.hpp"
#include "endpoint/statistics.hpp"
#include "proto/lifecycle.hpp"
#include "proto/target.hpp"

namespace weft {
namespace {

constexpr std::uint64_t kLongestSetting = std::chrono::seconds(std::chrono::days(365)).count();
constexpr std::size_t kMiB = std::size_t{1} << 20;
/// How long closing waits for frames to leave. The peer may be gone.
constexpr std::chrono::seconds kLinger{10};

EngineOptions engine_options(std::uint64_t caps) {
  return {.directed_receives = (caps & FI_DIRECTED_RECV) != 0,
          .reports_sources = (caps & (FI_SOURCE | FI_SOURCE_ERR)) != 0,
          .reports_unknown_sources = (caps & FI_SOURCE_ERR) != 0,
          .least_multi_receive = 64,
          .unexpected_budget = static_cast<std::int64_t>(
              settings::kUnexpectedBudget.number(0, kMiB * kMiB).value_or(16 * kMiB)),
          .max_transfer = settings::kMaxTransfer.number(4096, 1024 * kMiB)};
}

}  // namespace

Endpoint::Endpoint(RegionTable& regions, const EndpointOptions& options)
    : lock_(options.shared),
      control_(control_thread()),
      engine_(*control_, regions, engine_options(options.caps)),
      options_(options),
      statistics_path_(settings::kStats.text()) {
  check_monitor_setting();
  if (const std::uint64_t seconds = settings::kStall.number(0, kLongestSetting).value_or(0)) {
    stall_watch_.emplace(engine_, *control_, std::chrono::seconds(seconds));
  }
  open_links();
  regions.observers.add(*this);
}

void Endpoint::open_link(Lane& lane, const ChosenLink& chosen) {
  lane.why_none = chosen.why_none;
  if (chosen.type == nullptr) return;
  const std::chrono::seconds timeout(settings::kPeerTimeout.number(0, kLongestSetting).value_or(60));
  try {
    const ReentryGuard guard;
    lane.link = chosen.type->open({lane, *control_, timeout});
  } catch (const Error& error) {
    // The host's own ranks can still talk, and a send that needed this link says why there is none.
    const bool dispensable = &lane == &engine_.network && engine_.local.link && !chosen.named;
    if (!dispensable || error.code() == FI_EINVAL) throw;
    lane.why_none = text("the {} link did not open: {}", chosen.type->name, error.what());
    return log_line(LogLevel::warn, lane.why_none);
  }
  lane.name = chosen.type->name;
  lane.code = chosen.type->code;
  lane.traits = lane.link->traits();
  // An inject is not copied, so it must go in one frame.
  lane.traits.least_fragment = std::max(lane.traits.least_fragment, limits::kInjectSize);
  if (lane.traits.level != Level::frames) {
    const std::shared_ptr<Registrar> registrar = lane.link->registrar();
    lane.cache = RegistrationCache::of(registrar);
    // Pinning one piece overlaps with moving another. Otherwise pieces only give other messages a turn.
    const std::size_t usual = registrar->pins_pages() ? kMiB : 16 * kMiB;
    lane.traits.max_transfer =
        std::min(lane.traits.max_transfer, engine_.options.max_transfer.value_or(usual));
  }
  lane.link->write_address(&lane == &engine_.local ? std::span<std::byte>(address_.local) : address_.network);
}

void Endpoint::open_links() {
  const LinkChoice choice = choose_links();
  open_link(engine_.local, choice.local);
  open_link(engine_.network, choice.network);
  engine_.self.link = make_self_link(engine_.self);
  engine_.self.name = "self";

  engine_.id = address_.id = random_id();
  address_.local_code = engine_.local.code;
  address_.network_code = engine_.network.code;
  address_.seal();
  descriptors_.push_back(engine_.alarm.descriptor());
  for (const Lane* lane : {&engine_.local, &engine_.network}) {
    if (!lane->link) continue;
    lane->link->start(address_);
    engine_.start_polling(*lane->link);
    descriptors_.push_back(lane->link->wait_descriptor());
  }
}

Endpoint::~Endpoint() {
  progress_thread_.reset();
  for (Waitable* waitable : waitables_) waitable->detach(*this);
  engine_.regions.table.observers.remove(*this);
  if (addresses_ != nullptr) addresses_->observers.remove(*this);
  engine_.regions.clear();
  linger();
  try {
    if (statistics_path_) append_statistics(engine_, *statistics_path_);
  } catch (const std::exception& error) {
    log_line(LogLevel::warn, error.what());
  }
}

void Endpoint::linger() noexcept {
  say_goodbye(engine_);
  const Control::Clock::time_point deadline = control_->now() + kLinger;
  for (engine_.progress(); !owes_nothing(engine_); engine_.progress()) {
    if (control_->now() > deadline)
      return warn("closing although a peer has not taken all that was sent to it");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void Endpoint::require_own() const {
  if (inherited())
    refuse(FI_EOPBADSTATE, "an endpoint cannot be used in a child of the process that opened it");
}

void Endpoint::require_disabled() const {
  if (enabled_) refuse(FI_EOPBADSTATE, "the endpoint is enabled already");
}

void Endpoint::require_usable() {
  require_own();
  if (!enabled_) refuse(FI_EOPBADSTATE, "the endpoint is not enabled");
  digest_news();
}

void Endpoint::digest_news() noexcept {
  const std::lock_guard guard(lock_);
  const std::uint64_t epoch = process_epoch();
  drop_stale_registrations(engine_);
  seen_epoch_.store(epoch, std::memory_order_release);
}

void Endpoint::bind(AddressVector& addresses) {
  require_disabled();
  if (addresses_ != nullptr) refuse(FI_EINVAL, "the endpoint has an address vector already");
  addresses.observers.add(*this);
  addresses_ = &addresses;
  engine_.peers.bind(addresses);
}

void Endpoint::bind(CompletionQueue& queue, std::uint64_t flags) {
  require_disabled();
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 ||
      (flags & (FI_TRANSMIT | FI_RECV)) == 0) {
    refuse(FI_EBADFLAGS, "a completion queue binds with FI_TRANSMIT or FI_RECV, not with flags {:#x}", flags);
  }
  const bool transmits = (flags & FI_TRANSMIT) != 0;
  const bool receives = (flags & FI_RECV) != 0;
  if ((transmits && engine_.transmits.queue() != nullptr) ||
      (receives && engine_.receives.queue() != nullptr)) {
    refuse(FI_EINVAL, "the endpoint has a completion queue for this direction already");
  }
  waitables_.push_back(&queue);
  const bool selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
  if (transmits) engine_.transmits.bind(queue, selective);
  if (receives) engine_.receives.bind(queue, selective);
}

void Endpoint::bind(Counter& counter, std::uint64_t flags) {
  require_disabled();
  Counters chosen = engine_.counters;
  std::uint64_t unknown = flags;
  for (const auto& [flag, slot] : {std::pair{FI_SEND, &chosen.send},
                                   {FI_RECV, &chosen.receive},
                                   {FI_READ, &chosen.read},
                                   {FI_WRITE, &chosen.write},
                                   {FI_REMOTE_READ, &chosen.remote_read},
                                   {FI_REMOTE_WRITE, &chosen.remote_write}}) {
    if ((flags & flag) == 0) continue;
    if (*slot != nullptr) refuse(FI_EINVAL, "the endpoint has a counter for flag {:#x} already", flag);
    *slot = &counter;
    unknown &= ~flag;
  }
  if (flags == 0 || unknown != 0) refuse(FI_EBADFLAGS, "a counter does not bind with flags {:#x}", flags);
  waitables_.push_back(&counter);
  engine_.counters = chosen;
}

void Endpoint::enable() {
  require_own();
  if (enabled_) return;
  const Counters& counters = engine_.counters;
  const bool reports_transmits = engine_.transmits.queue() != nullptr || counters.send != nullptr ||
                                 counters.read != nullptr || counters.write != nullptr;
  const bool reports_receives = engine_.receives.queue() != nullptr || counters.receive != nullptr;
  if (addresses_ == nullptr) refuse(FI_ENOAV, "the endpoint has no address vector");
  if ((options_.caps & (FI_SEND | FI_READ | FI_WRITE)) != 0 && !reports_transmits) {
    refuse(FI_ENOCQ, "the endpoint has no completion queue for FI_TRANSMIT");
  }
  if ((options_.caps & FI_RECV) != 0 && !reports_receives)
    refuse(FI_ENOCQ, "the endpoint has no completion queue for FI_RECV");

  for (Waitable* waitable : waitables_) waitable->attach(*this);
  if (options_.auto_progress) progress_thread_.emplace(background_, polled_);
  enabled_ = true;
}

[[gnu::noinline]] void Endpoint::drive() noexcept {
  if (has_news()) [[unlikely]] {
    if (inherited()) return;
    digest_news();
  }
  const std::lock_guard guard(lock_);
  engine_.progress();
}

bool Endpoint::prepare_to_sleep() noexcept {
  const std::lock_guard guard(lock_);
  return engine_.prepare_to_sleep();
}

void Endpoint::on_removed(fi_addr_t index, EndpointId id) noexcept {
  const std::lock_guard guard(lock_);
  forgive_peer(engine_, id);
  engine_.peers.forget(index, id);
}

void Endpoint::on_inserted_again(EndpointId id) noexcept {
  const std::lock_guard guard(lock_);
  forgive_peer(engine_, id);
}

void Endpoint::on_region_changed(std::uint64_t key) noexcept {
  const std::lock_guard guard(lock_);
  forget_region(engine_, key);
}

}  // namespace weft
