#include "proto/remote_operation.hpp"

#include "base/text.hpp"

namespace weft {

void RemoteOperation::requested(std::size_t size, bool last) noexcept {
  begin();
  offset_ += size;
  if (answered_by_bytes()) {
    missing_ += size;
  } else if (last) {
    await_ack();
  }
}

void PiecewiseOperation::copy_if_injected(Pieces& buffer,
                                          std::span<std::byte, limits::kInjectSize> room) const noexcept {
  if ((order.flags & FI_INJECT) == 0) return;
  buffer.read(0, room.first(buffer.size()));
  buffer = Pieces(room.data(), buffer.size());
}

void RemoteOperation::answered(std::size_t size) {
  wire::require(size <= missing_, "it answers with more than was asked for");
  missing_ -= size;
  finish_if_done();
}

void RemoteOperation::on_chunk(std::size_t offset, Bytes bytes) {
  wire::require(result_ != nullptr && MemoryRange{0, offset_}.covers({offset, bytes.size()}),
                "an answer lies outside its request");
  result_->write_fragment(offset, bytes, offset, size_);
  answered(bytes.size());
}

void RemoteOperation::on_refusal(const wire::Refusal& refusal) {
  const bool fault = refusal.error == FI_EFAULT;
  const std::string cause =
      fault ? text("the target's memory under key {:#x} is not mapped for this access", refusal.key)
            : text("the target has no region with key {:#x} that allows this access to this range",
                   refusal.key);
  note_failure(fault ? FI_EFAULT : FI_EACCES, cause);
  answered(refusal.unanswered);
}

void on_refusal(Connection& connection, const wire::Refusal& refusal) {
  forget_native_key(connection, refusal.key);  // so that we ask again once the key exists
  if (auto* const operation = connection.task<RemoteOperation>(refusal.lead.task()))
    operation->on_refusal(refusal);
}

}  // namespace weft
