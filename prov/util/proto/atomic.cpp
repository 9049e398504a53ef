// Atomics always run on the target's CPU, because an adapter's are not atomic against local peers.
#include "proto/atomic_math.hpp"
#include "proto/remote_operation.hpp"

namespace weft {
namespace {

class Atomic final : public PiecewiseOperation {
 public:
  Atomic(Connection& owner, const Order& given, fi_datatype datatype, fi_op op, std::size_t size,
         const AtomicBuffers& buffers, const RemotePieces& remote) noexcept
      : PiecewiseOperation(owner, given, remote, size, (given.flags & FI_READ) != 0 ? &old_values_ : nullptr),
        flags_(wire::Lead::atomic_flags(datatype, op, (given.flags & FI_READ) != 0)),
        element_size_(atomic_element_size(datatype)),
        op_(op),
        operand_(buffers.operand),
        compare_(buffers.compare),
        old_values_(buffers.result) {
    copy_if_injected(operand_, operand_copy_);
    copy_if_injected(compare_, compare_copy_);
  }

 private:
  bool advance() override {
    if (!send_requests(wire::Kind::atomic, [this](std::size_t offset, std::size_t most, std::uint64_t) {
          return next_part(offset, most);
        }))
      return false;
    ++connection.lane.statistics.atomic_operations;
    return true;
  }

  Part next_part(std::size_t offset, std::size_t most) {
    Engine& engine = connection.engine;
    const std::size_t inputs = atomic_inputs(op_);
    // A read has no body to show its size by, so the target takes all that remains of the piece.
    if (inputs == 0) return {most, {}, flags_};
    const std::size_t room = std::min(connection.channel->max_body, Engine::kScratchSize) / inputs;
    const std::size_t size = most <= room ? most : room - room % element_size_;
    if (inputs == 1) return {size, engine.gather(operand_, offset, size), flags_};
    operand_.read(offset, {engine.scratch.data(), size});
    compare_.read(offset, {engine.scratch.data() + size, size});
    return {size, {engine.scratch.data(), 2 * size}, flags_};
  }

  [[nodiscard]] bool done() const noexcept override { return requests_answered(); }
  [[nodiscard]] bool exposes_memory() const noexcept override { return false; }

  const std::uint64_t flags_;
  const std::size_t element_size_;
  const fi_op op_;
  Pieces operand_;
  Pieces compare_;
  Pieces old_values_;
  std::array<std::byte, limits::kInjectSize> operand_copy_;
  std::array<std::byte, limits::kInjectSize> compare_copy_;
};

}  // namespace

ssize_t start_atomic(Engine& engine, const Order& order, fi_datatype datatype, fi_op op, std::size_t size,
                     const AtomicBuffers& buffers, const RemotePieces& remote) {
  const Admission admission = admit(engine, order);
  if (admission.connection == nullptr) return admission.result;
  return start_task<Atomic>(*admission.connection, order, datatype, op, size, buffers, remote).submit();
}

}  // namespace weft
