#pragma once

#include <rdma/fi_eq.h>

#include "completion/counter.hpp"
#include "proto/connection.hpp"

namespace weft {

struct Cancelled;

/// A flag of our own, for the fi_inject calls: there is no context to report a failure to.
inline constexpr std::uint64_t kUnattended = std::uint64_t{1} << 60;

/// What every transmit call says.
struct Order {
  fi_addr_t destination;
  void* context;
  /// The caller's flags as Outlet::effective gives them, and those that its completion carries.
  std::uint64_t flags;
  std::uint64_t data;
};

/// A send, RMA or atomic operation that could not complete within its call.
class Operation : public Task, public Hook<Unacknowledged>, public Hook<Cancelled> {
 public:
  Operation(Connection& owner, Role kind, const Order& given) noexcept;
  ~Operation() override;

  bool push() final;
  void fail(const Failure& failure) noexcept final;
  void on_ready() noexcept final { finish_if_done(); }
  void on_acknowledged() noexcept { finish_if_done(); }

  /// Call when a frame with kWantsAck has been accepted. It then waits for that frame's acknowledgement.
  void await_ack() noexcept;

  /// Joins the connection's requests. Returns -FI_EAGAIN, and retires, if it is an inject that cannot start
  /// now.
  ssize_t submit() noexcept;

  /// Ends it at once if it has not begun, and otherwise after a short time in which it may end by itself.
  void cancel() noexcept;
  void expire() noexcept;

  [[nodiscard]] bool begun() const noexcept { return begun_; }

  const Order order;
  std::uint64_t ack_number = 0;
  std::uint64_t cancelled_at_tick = 0;

 protected:
  /// As Task::push, once no fence is in the way.
  virtual bool advance() = 0;
  /// Whether all is done but, perhaps, the acknowledgement.
  [[nodiscard]] virtual bool done() const noexcept = 0;
  /// Whether the link or the peer may still touch the caller's memory.
  [[nodiscard]] virtual bool exposes_memory() const noexcept = 0;
  /// Tells the peer that it is cancelled: for good, or only if that is still possible.
  virtual void withdraw(bool /*for_good*/) noexcept {}

  /// Call when its first frame or transfer has been accepted.
  void begin() noexcept;

  /// It no longer counts against the transmit depth.
  void leave_backlog() noexcept;
  /// The first failure is the one that is reported.
  void note_failure(int error, std::string_view cause) noexcept;

  /// These may retire it.
  void finish_if_done() noexcept;
  void finish() noexcept;

 private:
  bool passes_fence();

  Failure failure_;
  bool begun_ = false;
  bool in_backlog_ = true;
};

/// The counter for operations with these completion flags.
Counter* counter_for(const Engine& engine, std::uint64_t flags) noexcept;

/// The connection on which a transmit call may start an Operation, or else null and what the call returns.
struct Admission {
  Connection* connection;
  ssize_t result;
};
Admission admit(Engine& engine, const Order& order);

void on_acknowledge(Connection& connection, const wire::Acknowledge& acknowledge);
/// Returns false if no operation has this context.
bool cancel_operation(Engine& engine, void* context) noexcept;
void expire_cancelled(Engine& engine) noexcept;

}  // namespace weft
