#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "base/process.hpp"
#include "endpoint/progress_thread.hpp"
#include "endpoint/stall_watch.hpp"
#include "peer/link_choice.hpp"
#include "proto/engine.hpp"

namespace weft {

struct EndpointOptions {
  std::uint64_t caps = 0;
  /// Whether several threads may use it at once, ours included.
  bool shared = true;
  bool auto_progress = false;
};

/// Owns an endpoint's links and protocol state, and lets one thread at them at a time.
class Endpoint final : public Driven, private AddressVector::Observer, private RegionTable::Observer {
 public:
  /// Opens the links, so that it has an address and answers set-ups at once.
  Endpoint(RegionTable& regions, const EndpointOptions& options);
  /// Waits, for a limited time, until what was reported as sent has left.
  ~Endpoint();

  /// These are for an endpoint that is not enabled. What they bind must outlive it.
  void bind(AddressVector& addresses);
  void bind(CompletionQueue& queue, std::uint64_t flags);
  void bind(Counter& counter, std::uint64_t flags);
  void enable();

  /// Runs a data call. Throws if the endpoint is not enabled, or belongs to the parent of this process.
  template <typename Call>
  [[gnu::always_inline]] auto run(Call call) {
    if (has_news()) [[unlikely]]
      require_usable();
    const std::lock_guard guard(lock_);
    return call(engine_);
  }

  /// The engine, if a call may use it without run(): no lock is needed, and there is no news.
  [[nodiscard]] Engine* unguarded_engine() noexcept {
    return lock_.needed() || has_news() ? nullptr : &engine_;
  }

  /// As run(), but enabled or not.
  template <typename Call>
  auto control(Call call) {
    require_own();
    const std::lock_guard guard(lock_);
    return call(engine_);
  }

  [[gnu::always_inline]] void progress() noexcept override {
    if (Engine* const engine = unguarded_engine()) [[likely]]
      return engine->progress();
    polled_.store(true, std::memory_order_relaxed);  // only a hint to the progress thread
    drive();
  }
  [[nodiscard]] bool prepare_to_sleep() noexcept override;
  [[nodiscard]] std::span<const int> wait_descriptors() const noexcept override { return descriptors_; }

  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  /// The endpoint as its progress thread drives it, which does not count as being polled.
  struct Background final : Driven {
    explicit Background(Endpoint& owner) noexcept : endpoint(owner) {}
    void progress() noexcept override { endpoint.drive(); }
    bool prepare_to_sleep() noexcept override { return endpoint.prepare_to_sleep(); }
    [[nodiscard]] std::span<const int> wait_descriptors() const noexcept override {
      return endpoint.descriptors_;
    }
    Endpoint& endpoint;
  };

  /// One comparison covers all that is rare: not enabled yet, a fork, released memory.
  [[nodiscard]] bool has_news() const noexcept {
    // Pairs with the store in digest_news(), after which the stale registrations are gone.
    return process_epoch() != seen_epoch_.load(std::memory_order_acquire);
  }
  void digest_news() noexcept;
  [[nodiscard]] bool inherited() const noexcept { return generation_ != fork_generation(); }
  void require_own() const;
  void require_usable();
  void require_disabled() const;

  void drive() noexcept;

  void open_links();
  void open_link(Lane& lane, const ChosenLink& chosen);
  void linger() noexcept;

  void on_removed(fi_addr_t index, EndpointId id) noexcept override;
  void on_inserted_again(EndpointId id) noexcept override;
  void on_region_changed(std::uint64_t key) noexcept override;

  OptionalLock lock_;
  std::atomic<bool> polled_{false};
  std::atomic<std::uint64_t> seen_epoch_{~std::uint64_t{0}};
  const std::shared_ptr<Control> control_;
  Engine engine_;

  const EndpointOptions options_;
  const std::uint32_t generation_ = fork_generation();
  const std::optional<std::string> statistics_path_;
  std::atomic<bool> enabled_{false};
  Address address_;
  AddressVector* addresses_ = nullptr;
  std::vector<Waitable*> waitables_;
  std::vector<int> descriptors_;
  std::optional<StallWatch> stall_watch_;
  Background background_{*this};
  std::optional<ProgressThread> progress_thread_;
};

}  // namespace weft
