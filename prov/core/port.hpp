// The provider's endpoints, queue and buffers. This is where its demands are met.
#pragma once

#include <rdma/fi_endpoint.h>

#include <map>

#include "buffer_pool.hpp"
#include "doorbell.hpp"
#include "wire.hpp"

namespace weft::core {

struct Completion {
  Operation* operation;
  /// Of a received message, or more.
  std::size_t size;
  /// 0 or a positive FI_* value.
  int error;
};

/// Every call needs the domain's mutex.
class Port {
 public:
  static constexpr std::size_t kBatch = 16;
  static constexpr std::size_t kLargestInject = 256;
  static constexpr std::size_t kMostReads = 3;

  /// A peer's endpoint, and where it is in the address vectors of ours.
  struct Entry {
    fi_addr_t from_main = FI_ADDR_NOTAVAIL;
    fi_addr_t from_lane = FI_ADDR_NOTAVAIL;
    std::size_t users = 0;
  };
  using Route = std::map<Name, Entry>::iterator;

  explicit Port(Domain& domain);

  [[nodiscard]] const Name& name() const noexcept { return name_; }
  /// For messages to people.
  [[nodiscard]] std::string describe(const Name& name) const;

  Route add_route(const Name& name);
  /// For read() alone.
  Route add_lane_route(const Name& name);
  void drop_route(Route route) noexcept;

  [[nodiscard]] BufferPool& buffers() noexcept { return buffers_; }
  /// Returns 0 or a negative FI_* value.
  long send(Buffer& buffer, Route route) noexcept;
  /// At most kLargestInject.
  [[nodiscard]] std::size_t inject_size() const noexcept { return inject_size_; }
  /// No completion follows. Returns whether the provider took it.
  [[nodiscard]] bool inject(Bytes message, Route route) const noexcept {
    return fi_inject(main_.endpoint.get(), message.data(), message.size(), route->second.from_main) == 0;
  }

  /// Keeps a receive posted for each open channel and some more, because a peer that stops in the middle of a
  /// message holds on to one.
  void replenish(std::size_t channels) noexcept;
  /// It has posted no receive yet, and must not be driven before replenish().
  [[nodiscard]] bool dormant() const noexcept { return receives_wanted_ == 0; }
  /// Takes a receive buffer back after its completion. The next poll() posts it, so that no answer waits for
  /// that.
  void recycle(Buffer& buffer) noexcept { used_.push_back(buffer); }

  /// Drives the provider. The result is valid until the next call.
  ///
  /// It is inlined because, after a system call, the processor mispredicts the return from each open call.
  [[gnu::always_inline]] std::span<const Completion> poll() noexcept {
    if (!used_.empty()) post_used();
    std::size_t count = poll(main_, completions_.data());
    if (lane_) count += poll_lane(&completions_[count]);
    return {completions_.data(), count};
  }
  /// Connects the doorbell, if the provider has wait objects, or disconnects it.
  void listen(bool wanted) noexcept;
  [[nodiscard]] bool listening() const noexcept { return main_.rings; }
  [[nodiscard]] const Doorbell& doorbell() const noexcept { return doorbell_; }
  /// Whether the doorbell will announce the next event.
  [[nodiscard]] bool may_sleep() noexcept;

  /// Reads go from and to a second endpoint, the lane. Closing an endpoint is the one way that libfabric has
  /// to stop a read, and this one can be closed without losing a message.
  const wire::Lane& open_lane();
  /// The reads under way will have no completion.
  void close_lane() noexcept;
  [[nodiscard]] bool has_reads() const noexcept { return reads_ != 0; }
  [[nodiscard]] std::size_t reads_in_request() const noexcept { return gathers_reads_ ? kMostReads : 1; }
  /// Posts one request, whose completion names the first read. Needs an open lane. Returns 0 or a negative
  /// FI_* value, or throws.
  long read(std::span<Read* const> reads, Route route);

 private:
  /// ofi_rxm leaves a queue that outlives one of its endpoints unusable, so each endpoint has its own.
  struct Side {
    Fid<fid_av> addresses;
    Fid<fid_cq> queue;
    Fid<fid_ep> endpoint;
    /// Negative if the provider has none.
    int wait_descriptor = -1;
    bool rings = false;
  };

  Side open_side(fid_domain* domain, Name& name);
  /// Gives `name` a place in the side's address vector, unless `address` is one already.
  void resolve(const Side& side, const Name& name, fi_addr_t& address) const;
  void listen(Side& side, bool wanted) const noexcept;
  /// Fills up to kBatch of `completions`, and returns how many.
  [[gnu::always_inline]] std::size_t poll(const Side& side, Completion* completions) noexcept {
    const long result = fi_cq_read(side.queue.get(), entries_.data(), entries_.size());
    if (result < 0) return result == -FI_EAVAIL ? take_error(side, completions) : 0;
    for (long i = 0; i < result; ++i)
      completions[i] = {take_back(entries_[i].op_context), std::min(entries_[i].len, choice_.capacity), 0};
    return static_cast<std::size_t>(result);
  }
  std::size_t poll_lane(Completion* completions) noexcept;
  static std::size_t take_error(const Side& side, Completion* completion) noexcept;
  static Operation* take_back(void* context) noexcept {
    Operation* const operation = static_cast<Operation::Context*>(context)->operation;
    if (operation->role == Item::Role::receive) operation->unlink();
    return operation;
  }
  void post_used() noexcept;
  void post_receives();
  void post_receive(Buffer& buffer) noexcept;

  Domain& domain_;
  const Choice& choice_;
  const std::size_t inject_size_;
  const bool gathers_reads_;
  std::size_t receives_wanted_ = 0;
  std::size_t receives_ = 0;
  std::size_t reads_ = 0;
  unsigned polls_ = 0;
  Doorbell doorbell_;
  Name name_{};
  wire::Lane lane_notice_{};
  std::map<Name, Entry> routes_;
  std::array<fi_cq_msg_entry, kBatch> entries_{};
  std::array<Completion, 2 * kBatch> completions_{};

  // The endpoints come last, so that they close before anything that they use.
  BufferPool buffers_{domain_};
  /// Receive buffers that the provider has, and those that wait to go back to it.
  Items posted_;
  Items used_;
  Side main_;
  std::optional<Side> lane_;
};

}  // namespace weft::core
