#pragma once

#include <utility>

#include "cases/catalogue.hpp"
#include "worker/board.hpp"
#include "worker/buffer.hpp"
#include "worker/control.hpp"
#include "worker/protocol.hpp"
#include "worker/timing.hpp"

namespace weft::bench {

struct Workload {
  /// In one step. Times are reported for one operation.
  std::size_t operations = 1;
  Run run;
  /// Must hold the other worker's pattern after a batch.
  Buffer* incoming = nullptr;
  /// Any other check of a batch.
  std::function<void()> verify;
};

/// One worker's side of a series of cases. Both workers make the same calls in the same order.
class Session {
 public:
  explicit Session(Control& control) : control_(control), board_(control) {}

  /// Runs the driver's orders until there are no more. Returns false once it has reported a failure; the
  /// workers are then out of step, and the driver replaces them.
  bool serve(const std::function<void(const Case&)>& run_case);

  /// Times batches of the workload, and reports those during which the processors stayed where they were.
  void measure(const Workload& workload);
  /// Reports a time that can be taken only once.
  void report_once(Duration time) const;

  /// Sets what to call while waiting for the other worker, until the end of the case.
  void keep_progressing(std::function<void()> progress) { progress_ = std::move(progress); }
  std::string exchange(const std::string& bytes) { return control_.exchange(bytes, progress_); }
  void barrier() { exchange({}); }

  [[nodiscard]] bool leads() const { return control_.leads(); }
  /// As last timed.
  [[nodiscard]] bool far() const { return far_; }
  [[nodiscard]] const Order& order() const { return order_; }
  [[nodiscard]] Control& control() { return control_; }
  [[nodiscard]] Board& board() { return board_; }

  [[nodiscard]] std::uint64_t own_pattern() const { return kPatterns[leads()]; }
  [[nodiscard]] std::uint64_t peer_pattern() const { return kPatterns[!leads()]; }
  /// A buffer that holds this worker's pattern.
  [[nodiscard]] Buffer payload(std::size_t size, std::size_t offset = 0) const;

  template <typename Lead, typename Follow>
  [[nodiscard]] Run repeat(Lead lead, Follow follow) const {
    return leads() ? bench::repeat(lead) : bench::repeat(follow);
  }

 private:
  static constexpr std::uint64_t kPatterns[] = {0x243f6a8885a308d3U, 0x13198a2e03707344U};

  struct Batch {
    Duration counted;
    Duration taken;
    double line_before;
    double line_after;
  };

  std::string next_order();
  void take_position(const Case& chosen);
  Batch run_batch(const Workload& workload, std::size_t steps);
  bool report_if_steady(const Batch& batch, std::size_t operations) const;

  Control& control_;
  Board board_;
  Order order_;
  std::function<void()> progress_;
  bool far_ = false;
  std::size_t discarded_ = 0;
  std::size_t operations_ = 0;
};

}  // namespace weft::bench
