// An open adapter and its protection domain, shared by all endpoints of a process.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "fi/control.hpp"
#include "fi/registrar.hpp"
#include "verbs/handles.hpp"

namespace weft::verbs {

class VerbsRegistration final : public Registration {
 public:
  RegionHandle region;
};

class Device final : public Registrar {
 public:
  /// While it lives, hands each of the device's asynchronous events to a handler on the control thread.
  class Listener {
   public:
    using Handler = std::function<void(const ibv_async_event&)>;
    Listener(Device& device, Control& control, Handler handler);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    friend Device;
    Device& device_;
    Control& control_;
    Handler handler_;
    /// A duplicate, because a descriptor can be watched only once.
    Descriptor events_;
    std::unique_ptr<Control::Subscription> watch_;
  };

  struct Table;

  [[nodiscard]] static std::shared_ptr<Device> shared(const std::string& name);
  Device(const std::string& name, std::shared_ptr<Table> table);

  [[nodiscard]] std::unique_ptr<Registration> enroll(MemoryRange range, Access access,
                                                     Purpose purpose) noexcept override;

  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const noexcept { return domain_.get(); }
  [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }
  /// Flushes read the peer's into ours. Its value means nothing.
  [[nodiscard]] const PinnedMemory& flush_word() const noexcept { return flush_word_; }

 private:
  void read_events();
  /// Returns 0 once they have run out.
  std::uint64_t unused_remote_address(MemoryRange range) noexcept;

  std::shared_ptr<Table> table_;
  ContextHandle context_;
  DomainHandle domain_;
  PinnedMemory flush_word_;
  ibv_device_attr limits_{};
  /// Starts above all virtual addresses, at which the framework's own registrations lie.
  std::atomic<std::uint64_t> next_remote_address_{std::uint64_t{1} << 60};
  /// Taken after the control lock.
  std::mutex listeners_lock_;
  std::vector<Listener*> listeners_;
};

}  // namespace weft::verbs
