#include "verbs/device.hpp"

#include <fcntl.h>
#include <rdma/fi_errno.h>

#include <cerrno>
#include <map>

#include "base/process.hpp"
#include "base/text.hpp"

namespace weft::verbs {
namespace {

ibv_context* open_device(const std::string& name) {
  // Only old kernels need this, and it makes every registration slower.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0) {
    warn(
        "this kernel needs ibv_fork_init, which failed; a fork may corrupt transfers (set "
        "RDMAV_FORK_SAFE=1)");
  }
  const DeviceList list;
  for (ibv_device* const device : list.devices()) {
    if (name == device->name) return created(ibv_open_device(device), "opening " + name);
  }
  refuse(FI_ENODEV, "{} has disappeared", name);
}

unsigned flags_for(Access access) {
  unsigned flags = 0;
  if (access.local_write || access.remote_write) flags |= IBV_ACCESS_LOCAL_WRITE;
  if (access.remote_read) flags |= IBV_ACCESS_REMOTE_READ;
  if (access.remote_write) flags |= IBV_ACCESS_REMOTE_WRITE;
  return flags;
}

}  // namespace

/// Under process_lock().
struct Device::Table {
  std::map<std::string, std::weak_ptr<Device>> devices;
};

std::shared_ptr<Device> Device::shared(const std::string& name) {
  const std::lock_guard guard(process_lock());
  const std::shared_ptr<Table> table = shared_in_process<Table>();
  std::weak_ptr<Device>& entry = table->devices[name];
  std::shared_ptr<Device> device = entry.lock();
  if (!device) entry = device = std::make_shared<Device>(name, table);
  return device;
}

Device::Device(const std::string& name, std::shared_ptr<Table> table)
    : table_(std::move(table)),
      context_(open_device(name)),
      domain_(created(ibv_alloc_pd(context_.get()), "ibv_alloc_pd")),
      flush_word_(domain_.get(), sizeof(std::uint64_t), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ) {
  check(ibv_query_device(context_.get(), &limits_), "ibv_query_device");
  make_nonblocking(context_->async_fd);
}

std::uint64_t Device::unused_remote_address(MemoryRange range) noexcept {
  // The offset within a page must be kept, and keeping it within a huge page lets the adapter use those.
  constexpr std::uint64_t kGranule = std::uint64_t{2} << 20;
  constexpr std::uint64_t kEnd = std::uint64_t{1} << 63;
  if (range.size >= kEnd) return 0;
  const std::uint64_t span = (range.size / kGranule + 2) * kGranule;
  // Relaxed: the counter publishes nothing.
  std::uint64_t first = next_remote_address_.load(std::memory_order_relaxed);
  do {
    if (span > kEnd - first) return 0;
  } while (!next_remote_address_.compare_exchange_weak(first, first + span, std::memory_order_relaxed));
  return first + range.start % kGranule;
}

std::unique_ptr<Registration> Device::enroll(MemoryRange range, Access access, Purpose purpose) noexcept {
  const auto failure = [](int code) {
    errno = code;
    return nullptr;
  };
  // This also keeps ranges that nobody could pin from using up remote addresses.
  constexpr std::size_t kLargest = std::size_t{1} << 44;
  if (range.size > std::min<std::uint64_t>(limits_.max_mr_size, kLargest)) return failure(EINVAL);
  // Adapters hand a freed key out again at once, so it is the address that makes a stale key fail.
  const std::uint64_t address = purpose == Purpose::application ? unused_remote_address(range) : range.start;
  if (purpose == Purpose::application && address == 0) return failure(EOVERFLOW);

  RegionHandle region =
      register_region(domain(), reinterpret_cast<void*>(range.start), range.size, address, flags_for(access));
  if (!region) return nullptr;
  std::unique_ptr<VerbsRegistration> registration(new (std::nothrow) VerbsRegistration);
  if (!registration) {
    region.reset();
    return failure(ENOMEM);
  }
  registration->range = range;
  registration->remote = {address, region->rkey};
  registration->region = std::move(region);
  return registration;
}

void Device::read_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    // Until this, destroying the event's object blocks, so handlers may look at it.
    const std::unique_ptr<ibv_async_event, Deleter<ibv_ack_async_event>> acknowledgement(&event);
    const std::lock_guard guard(listeners_lock_);
    for (Listener* const listener : listeners_) {
      const std::lock_guard control_guard(listener->control_);
      listener->handler_(event);
    }
  }
}

Device::Listener::Listener(Device& device, Control& control, Handler handler)
    : device_(device),
      control_(control),
      handler_(std::move(handler)),
      events_(fcntl(device.context()->async_fd, F_DUPFD_CLOEXEC, 0), "duplicating a descriptor") {
  const std::lock_guard control_guard(control);
  watch_ = control.watch(events_.get(), [&device] { device.read_events(); });
  const std::lock_guard guard(device.listeners_lock_);
  device.listeners_.push_back(this);
}

Device::Listener::~Listener() {
  const std::lock_guard control_guard(control_);
  const std::lock_guard guard(device_.listeners_lock_);
  std::erase(device_.listeners_, this);
}

}  // namespace weft::verbs
