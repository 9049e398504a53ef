// The state of the double. One lock guards all of it.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "fake_verbs.hpp"

#define FAKE_EXPORT extern "C" __attribute__((visibility("default")))

namespace weft::fake {

struct Pair;
struct Region;

/// Hands the number freed last out first, as mlx5 does with keys.
template <typename T>
class Numbered {
 public:
  std::uint32_t add(T& object) {
    if (free_.empty()) free_.push_back(next_++);
    const std::uint32_t number = free_.back();
    free_.pop_back();
    objects_[number] = &object;
    return number;
  }
  void remove(std::uint32_t number) {
    objects_.erase(number);
    free_.push_back(number);
  }
  [[nodiscard]] T* find(std::uint32_t number) const {
    const auto found = objects_.find(number);
    return found != objects_.end() ? found->second : nullptr;
  }

 private:
  std::unordered_map<std::uint32_t, T*> objects_;
  std::vector<std::uint32_t> free_;
  std::uint32_t next_ = 0x100;
};

/// Events behind a descriptor that is readable while there are any.
template <typename Event>
class EventQueue {
 public:
  EventQueue();
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  ~EventQueue();

  void push(const Event& event);
  /// Sets errno if there is none.
  std::optional<Event> pop();
  void drop_if(const std::function<bool(const Event&)>& unwanted);

  const int descriptor;

 private:
  std::deque<Event> events_;
};

struct Context;

struct Adapter {
  ibv_device device{};

  DeviceSpec spec;
  std::vector<Context*> contexts;
  Numbered<Pair> pairs;
  Numbered<Region> regions;
};

/// What every object has.
struct Object {
  Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object();

  /// Counts `bytes`, in whole pages, against the limit. Sets errno if that is exceeded.
  [[nodiscard]] bool pin(std::size_t bytes);
  /// Makes it a violation to destroy `other` before this.
  void uses(Object& other);
  /// Reports what stands in the way.
  [[nodiscard]] bool may_destroy(const char* call) const;

  std::size_t unacknowledged = 0;

 private:
  std::vector<Object*> used_;
  std::size_t users_ = 0;
  std::size_t pinned_ = 0;
};

struct Context : ibv_context, Object {
  explicit Context(Adapter& owner) : ibv_context{}, adapter(owner) {}
  Adapter& adapter;
  EventQueue<ibv_async_event> events;
};

struct Domain : ibv_pd, Object {};

struct Region : ibv_mr, Object {
  std::uint64_t iova = 0;
  unsigned access = 0;
};

struct Queue;
struct Notifier : ibv_comp_channel, Object {
  EventQueue<Queue*> events;
};

struct Queue : ibv_cq, Object {
  struct Entry {
    ibv_wc completion;
    Pair* pair;
    /// Polling a send's entry frees the slots of this many requests, counted from the pair's first.
    std::uint64_t frees = 0;
  };
  void push(const Entry& entry);

  std::deque<Entry> entries;
  bool armed = false;
  int node = 0;
};

struct Receive {
  std::uint64_t id = 0;
  ibv_sge piece{};
};

struct SharedQueue : ibv_srq, Object {
  std::deque<Receive> receives;
  std::size_t capacity = 0;
};

struct Destination : ibv_ah, Object {
  ibv_ah_attr path{};
};

struct Work {
  std::uint64_t id = 0;
  /// Its place among the pair's requests, from 1.
  std::uint64_t count = 0;
  ibv_wr_opcode opcode{};
  bool signalled = false;
  bool inlined = false;
  std::vector<std::byte> bytes;
  std::vector<ibv_sge> pieces;
  std::uint64_t remote_address = 0;
  std::uint32_t remote_key = 0;
  /// Set once it has run at the peer.
  std::optional<ibv_wc_status> outcome;
};

struct Pair : ibv_qp, Object {
  [[nodiscard]] Adapter& adapter() const { return static_cast<Context*>(context)->adapter; }
  [[nodiscard]] const PortSpec& port() const { return adapter().spec.ports.at(attributes.port_num - 1U); }
  [[nodiscard]] int node() const { return static_cast<Queue*>(send_cq)->node; }

  /// ibv_qp::state is only what the owner last asked for.
  ibv_qp_state actual = IBV_QPS_RESET;
  ibv_qp_attr attributes{};
  ibv_qp_cap capacity{};
  bool signals_all = false;
  std::uint64_t posted = 0;
  std::uint64_t freed = 0;
  std::list<Work> sends;
  std::list<Receive> receives;
  /// Of datagrams whose completion has not been polled.
  std::map<std::uint64_t, Destination*> destinations;
  /// Which of the world's lists it is in.
  enum class Turn { none, runnable, waiting } turn = Turn::none;
};

struct Datagram {
  Adapter* source = nullptr;
  std::uint8_t port = 0;
  int node = 0;
  std::uint16_t pkey = 0;
  ibv_ah_attr path{};
  std::uint32_t to = 0;
  std::uint32_t key = 0;
  std::vector<std::byte> bytes;
};

struct World {
  struct Fault {
    int error = 0;
    std::size_t count = 0;
    std::size_t skip = 0;
  };

  std::list<Adapter> adapters;
  Counters counters;
  std::set<Path> paths;
  std::map<Call, Fault> faults;
  std::size_t locked_limit = SIZE_MAX;
  std::function<unsigned(std::span<const std::byte>)> datagram_filter;
  int node = 0;
  std::set<int> cut_off;
  bool delayed = false;
  std::vector<Pair*> runnable;
  /// For a receive buffer at the peer.
  std::vector<Pair*> waiting;
  std::vector<Datagram> datagrams;
};

/// Holds the lock. On release, runs whatever is not delayed.
class Guard {
 public:
  Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard();
};

World& world();
/// Returns `error`, which it also puts in errno.
int violation(const std::string& text, int error = EINVAL);
/// Counts a call. Returns the errno value that it must fail with, also set in errno, or 0.
int injected(Call call);

/// Null for a hole.
std::optional<ibv_gid> gid_at(const PortSpec& port, std::size_t index);
/// Where `size` bytes at `address` under `key` are, or null if `rights` over them are not granted.
std::byte* resolve(const ibv_pd* domain, std::uint32_t key, std::uint64_t address, std::size_t size,
                   unsigned rights);
/// Reports a path that the kernel would refuse.
bool valid_path(const Adapter& adapter, const ibv_ah_attr& path);

// fabric.cpp
int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused);
void note_path(const Pair& pair, const ibv_ah_attr& path);
void enter_error(Pair& pair);
void leave_fabric(Pair& pair);
/// Gives the pairs that wait for a receive buffer another try.
void retry_waiting();
bool take_step(std::uint64_t choice);

// queues.cpp
void install_operations(ibv_context_ops& operations);

}  // namespace weft::fake
