// The lock, the bookkeeping that all objects share, and the calls that tests make.
#include "world.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace weft::fake {
namespace {

constinit std::mutex world_lock;
constinit thread_local bool guarded = false;

// Neither is ever destroyed, as objects may be closed after static destructors have run.
constinit World* the_world = nullptr;
constinit std::vector<std::string>* violations = nullptr;

void add_adapters(std::vector<DeviceSpec> devices) {
  for (DeviceSpec& spec : devices) {
    Adapter& adapter = world().adapters.emplace_back();
    adapter.device.node_type = IBV_NODE_CA;
    adapter.device.transport_type = spec.transport;
    spec.name.copy(adapter.device.name, sizeof adapter.device.name - 1);
    spec.sysfs_path.copy(adapter.device.ibdev_path, sizeof adapter.device.ibdev_path - 1);
    adapter.spec = std::move(spec);
  }
}

[[gnu::constructor]] void begin_world() {
  the_world = new World;
  violations = new std::vector<std::string>;
  add_adapters({infiniband_device("fake0", 4)});
  pthread_atfork([] { world_lock.lock(); }, [] { world_lock.unlock(); }, [] { world_lock.unlock(); });
}

[[gnu::destructor]] void end_world() {
  const std::vector<std::string> untaken = take_violations();
  if (untaken.empty()) return;
  for (const std::string& text : untaken) std::fprintf(stderr, "verbs violation: %s\n", text.c_str());
  std::fflush(nullptr);
  _exit(1);
}

Adapter& adapter_named(const std::string& name) {
  for (Adapter& adapter : world().adapters) {
    if (adapter.spec.name == name) return adapter;
  }
  throw std::invalid_argument("no device " + name);
}

void broadcast(const Adapter& adapter, ibv_event_type type, int port) {
  for (Context* const context : adapter.contexts) context->events.push({{.port_num = port}, type});
}

}  // namespace

World& world() { return *the_world; }

bool inside() noexcept { return guarded; }

Guard::Guard() {
  world_lock.lock();
  guarded = true;
}

Guard::~Guard() {
  const int saved = errno;
  while (!world().delayed && take_step(0)) continue;
  guarded = false;
  world_lock.unlock();
  errno = saved;
}

int violation(const std::string& text, int error) {
  if (violations->size() < 100) violations->push_back(text);
  return errno = error;
}

int injected(Call call) {
  if (call != Call::post_send) ++world().counters.kernel_calls;
  const auto found = world().faults.find(call);
  if (found == world().faults.end() || found->second.count == 0) return 0;
  World::Fault& fault = found->second;
  if (fault.skip != 0) {
    --fault.skip;
    return 0;
  }
  --fault.count;
  return errno = fault.error;
}

template <typename Event>
EventQueue<Event>::EventQueue() : descriptor(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {}

template <typename Event>
EventQueue<Event>::~EventQueue() {
  close(descriptor);
}

template <typename Event>
void EventQueue<Event>::push(const Event& event) {
  events_.push_back(event);
  eventfd_write(descriptor, 1);
}

template <typename Event>
std::optional<Event> EventQueue<Event>::pop() {
  ++world().counters.kernel_calls;
  if (events_.empty()) {
    if ((fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0) violation("getting an event would block");
    errno = EAGAIN;
    return std::nullopt;
  }
  eventfd_t one = 0;
  eventfd_read(descriptor, &one);
  const Event event = events_.front();
  events_.pop_front();
  return event;
}

template <typename Event>
void EventQueue<Event>::drop_if(const std::function<bool(const Event&)>& unwanted) {
  eventfd_t one = 0;
  for (std::size_t count = std::erase_if(events_, unwanted); count != 0; --count)
    eventfd_read(descriptor, &one);
}

template class EventQueue<ibv_async_event>;
template class EventQueue<Queue*>;

Object::Object() { ++world().counters.live_objects; }

Object::~Object() {
  --world().counters.live_objects;
  world().counters.locked_bytes -= pinned_;
  for (Object* const other : used_) --other->users_;
}

bool Object::pin(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t whole = (bytes + page - 1) / page * page;
  if (world().counters.locked_bytes + whole > world().locked_limit) {
    errno = ENOMEM;
    return false;
  }
  pinned_ += whole;
  world().counters.locked_bytes += whole;
  return true;
}

void Object::uses(Object& other) {
  used_.push_back(&other);
  ++other.users_;
}

bool Object::may_destroy(const char* call) const {
  ++world().counters.kernel_calls;
  if (users_ != 0) violation(std::string(call) + " of an object that is in use", EBUSY);
  if (unacknowledged != 0) violation(std::string(call) + " would block on an unacknowledged event", EBUSY);
  return users_ == 0 && unacknowledged == 0;
}

DeviceSpec infiniband_device(const std::string& name, std::uint16_t lid) {
  return {.name = name, .ports = {{.lid = lid, .gids = {{"fe80::" + std::to_string(lid % 10000)}}}}};
}

DeviceSpec roce_device(const std::string& name, std::vector<Gid> gids) {
  return {.name = name, .ports = {{.ethernet = true, .sm_lid = 0, .gids = std::move(gids)}}};
}

void reset(std::vector<DeviceSpec> devices) {
  const Guard guard;
  if (world().counters.live_objects != 0) {
    violation(std::to_string(world().counters.live_objects) + " objects were never destroyed");
    return;
  }
  world() = {};
  add_adapters(std::move(devices));
}

void change_port(const std::string& device, int port, PortSpec spec, ibv_event_type event) {
  const Guard guard;
  Adapter& adapter = adapter_named(device);
  adapter.spec.ports.at(static_cast<std::size_t>(port - 1)) = std::move(spec);
  broadcast(adapter, event, port);
  retry_waiting();
}

void fail_device(const std::string& device) {
  const Guard guard;
  Adapter& adapter = adapter_named(device);
  for (PortSpec& port : adapter.spec.ports) port.state = IBV_PORT_DOWN;
  broadcast(adapter, IBV_EVENT_DEVICE_FATAL, 0);
  retry_waiting();
}

std::vector<std::string> take_violations() {
  const Guard guard;
  return std::exchange(*violations, {});
}

void fail_calls(Call call, int error, std::size_t count, std::size_t skip) {
  const Guard guard;
  world().faults[call] = {error, count, skip};
}

void limit_locked_bytes(std::size_t limit) {
  const Guard guard;
  world().locked_limit = limit;
}

void filter_datagrams(std::function<unsigned(std::span<const std::byte>)> filter) {
  const Guard guard;
  world().datagram_filter = std::move(filter);
}

void set_node(int node) {
  const Guard guard;
  world().node = node;
}

void cut_off(int node, bool cut) {
  const Guard guard;
  if (cut) {
    world().cut_off.insert(node);
  } else {
    world().cut_off.erase(node);
  }
  retry_waiting();
}

void set_delayed(bool delayed) {
  const Guard guard;
  world().delayed = delayed;
}

bool step(std::uint64_t choice) {
  const Guard guard;
  return take_step(choice);
}

Counters counters() {
  const Guard guard;
  return world().counters;
}

std::set<Path> paths() {
  const Guard guard;
  return world().paths;
}

}  // namespace weft::fake
