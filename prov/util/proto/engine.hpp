#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <unordered_map>

#include "base/block_cache.hpp"
#include "base/descriptor.hpp"
#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"
#include "mr/region_views.hpp"
#include "proto/connection.hpp"
#include "proto/operation.hpp"
#include "proto/outlet.hpp"

namespace weft {

struct EngineOptions {
  bool directed_receives = false;
  bool reports_sources = false;
  bool reports_unknown_sources = false;
  std::size_t least_multi_receive = 0;
  std::int64_t unexpected_budget = 0;
  std::optional<std::size_t> max_transfer;
};

struct Mailbox {
  match::PostedQueue posted;
  match::UnexpectedQueue unexpected;
};

/// The state that one endpoint's protocols share. One thread uses it at a time.
struct Engine {
  /// How often timed work is looked at, while there is any.
  static constexpr std::chrono::milliseconds kTick{250};
  /// Vectors with shorter runs than this are packed before they are sent.
  static constexpr std::size_t kScratchSize = 4096;

  Engine(Control& control, RegionTable& regions, const EngineOptions& chosen);
  Engine(const Engine&) = delete;
  /// Drops what is unfinished, without completions.
  ~Engine();

  /// Polls the links, and sends what is owed.
  [[gnu::always_inline]] void progress() noexcept {
    for (Link* const* link = polled.data(); *link != nullptr; ++link) (*link)->poll();
    // The flag carries no data, so it needs no order.
    if (needs_tending.load(std::memory_order_relaxed)) [[unlikely]]
      tend();
    if (!busy.empty()) flush();
  }
  void start_polling(Link& link) noexcept;

  /// Returns false if there is work. Otherwise `alarm` or a link's descriptor will tell of the next.
  [[nodiscard]] bool prepare_to_sleep() noexcept;
  /// Wakes sleepers, for work that no link will announce.
  void stir() noexcept {
    if (armed) [[unlikely]]
      wake();
  }
  /// Work is left for the next progress call, so nobody may sleep before that.
  void come_back() noexcept {
    needs_tending = true;
    stir();
  }
  /// Makes sure that a tick is coming.
  void request_tick() noexcept;

  [[nodiscard]] Mailbox& mailbox(std::uint64_t flags) noexcept {
    return (flags & FI_TAGGED) != 0 ? tagged : untagged;
  }
  [[nodiscard]] std::array<Lane*, 3> lanes() noexcept { return {&local, &network, &self}; }

  /// The next bytes of `buffer` in one run: at least min(size, kScratchSize) of them and at most `size`.
  /// Valid until the next call.
  [[nodiscard]] Bytes gather(const Pieces& buffer, std::size_t offset, std::size_t size) noexcept {
    return buffer.begins_with_run(offset + size) ? Bytes(buffer.run(offset, size))
                                                 : gather_runs(buffer, offset, size);
  }

  PeerTable peers;
  Outlet transmits;
  Outlet receives;
  Counters counters;
  EngineOptions options;
  Mailbox tagged;
  Mailbox untagged;
  /// Ends with null.
  std::array<Link*, 4> polled{};
  List<Connection, Busy> busy;
  /// A tick is due, a peer is mourned, or come_back() was called.
  std::atomic<bool> needs_tending{false};
  /// Somebody may be asleep.
  bool armed = false;
  /// The endpoint is closing. It takes no more frames and reports nothing more: the contexts may be gone.
  bool closing = false;

  /// All unexpected messages.
  Credit stored;

  std::size_t deepest_unexpected = 0;
  /// Frames other than whole messages, which the lanes count: together they tell whether anything moves.
  std::uint64_t other_frames = 0;
  std::uint64_t ticks = 0;
  /// Operations that count against the transmit depth.
  std::size_t backlog = 0;
  /// Matched messages that are part way in.
  std::size_t inflows = 0;
  std::int64_t open_connections = 0;

  Lane local{*this};
  Lane network{*this};
  Lane self{*this};
  EndpointId id = 0;

  BlockCache blocks;
  TaskTable tasks;
  List<Connection, Open> connections;
  /// Messages set aside by a peek with FI_CLAIM, by its context.
  std::unordered_map<void*, Stored*> claimed;
  /// Cancelled operations that may yet end by themselves, oldest first.
  List<Operation, Cancelled> cancelled;
  bool has_awaited_peers = false;
  bool has_mourned_peers = false;
  /// As Peer::dropped_frames, of some peer that there was no memory to remember.
  bool dropped_frames = false;
  RegionViews regions;
  /// May be empty.
  std::function<void()> on_tick;

  Signal alarm;
  alignas(64) std::array<std::byte, kScratchSize> scratch;

 private:
  Bytes gather_runs(const Pieces& buffer, std::size_t offset, std::size_t size) noexcept;
  void flush() noexcept;
  void tend() noexcept;
  void wake() noexcept;

  std::atomic<bool> tick_due_{false};
  std::atomic<bool> alarm_raised_{false};
  bool tick_requested_ = false;
  /// Last, so that its handler stops first.
  std::unique_ptr<Control::Timer> timer_;
};

/// The memory for a task, so that starting it cannot fail.
template <typename Type>
class TaskRoom {
  static_assert(sizeof(Type) <= BlockCache::kLargest);

 public:
  explicit TaskRoom(Engine& engine) : blocks_(engine.blocks), block_(blocks_.allocate(sizeof(Type))) {}
  TaskRoom(const TaskRoom&) = delete;
  ~TaskRoom() {
    if (block_ != nullptr) blocks_.release(block_, sizeof(Type));
  }

  /// Once. Throws only what the task's constructor does.
  template <typename... Args>
  Type& start(Connection& connection, Args&&... args) {
    Type& task = *new (block_) Type(connection, std::forward<Args>(args)...);
    task.footprint = sizeof(Type);
    block_ = nullptr;
    return task;
  }

 private:
  BlockCache& blocks_;
  void* block_;
};

/// The connection to `destination` if an Operation can begin on it now, or else null.
inline Connection* clear_connection(Engine& engine, fi_addr_t destination) noexcept {
  const Peer* const peer = engine.peers.cached(destination);
  return peer != nullptr && engine.backlog < limits::kTransmitDepth && engine.transmits.has_room()
             ? peer->clear
             : nullptr;
}

template <typename Type, typename... Args>
Type& start_task(Connection& connection, Args&&... args) {
  return TaskRoom<Type>(connection.engine).start(connection, std::forward<Args>(args)...);
}

/// For the first `size` bytes of a message. Not while others are coming in, since a lender does nothing else.
inline bool would_lend(const Connection& connection, const Pieces& payload, std::size_t size) noexcept {
  return connection.state == Connection::State::ready && connection.engine.inflows == 0 &&
         payload.begins_with_run(size) && connection.channel->would_lend(payload.run(0, size));
}

/// How much of `total` bytes one frame should carry. The receiver lags by one frame, but each has its cost.
inline std::size_t fragment_size(const Connection& connection, std::size_t total) noexcept {
  constexpr std::size_t kFragments = 16;
  const std::size_t share = (total / kFragments) & ~std::size_t{4095};
  return std::min(connection.channel->max_body, std::max(connection.lane.traits.least_fragment, share));
}

}  // namespace weft
