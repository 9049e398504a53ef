// Reads and writes. The first on a key goes through the target and asks for a native key; with one, the link
// does the work alone. A native attempt that the peer refuses is done again through the target.
#include "proto/move.hpp"
#include "proto/remote_operation.hpp"

namespace weft {
namespace {

class Rma final : public PiecewiseOperation {
 public:
  Rma(Connection& owner, const Order& given, const Pieces& local, const RemotePieces& remote) noexcept
      : PiecewiseOperation(owner, given, remote, local.size(),
                           (given.flags & FI_READ) != 0 ? &local_ : nullptr),
        local_(local) {
    if (!reads()) copy_if_injected(local_, copy_);
  }

  void on_moved(std::uint64_t key, int error) override {
    --moves_;
    if (error != 0) {
      forget_native_key(connection, key);
      way_ = Way::failed_natively;
    }
    if (way_ == Way::native) move_on();
    if (moves_ != 0) return;
    if (way_ == Way::failed_natively) return retry_through_target();
    if (must_be_visible() && !connection.channel->writes_land_when_done && !std::exchange(flushed_, true)) {
      start_flush(connection, this);
      ++moves_;
      return;
    }
    ++connection.lane.statistics.native_rma_operations;
    connection.lane.statistics.native_rma_bytes += size_;
    finish();
  }

 private:
  enum class Way : std::uint8_t { undecided, through_target, native, failed_natively };
  /// Enough to keep the link busy while the next piece is registered.
  static constexpr std::size_t kMostMoves = 8;

  [[nodiscard]] bool reads() const noexcept { return (order.flags & FI_READ) != 0; }
  [[nodiscard]] bool injected() const noexcept { return (order.flags & FI_INJECT) != 0; }
  [[nodiscard]] bool one_sided() const noexcept { return connection.lane.traits.level == Level::one_sided; }

  /// Callers take a counted write as visible, whatever its flags.
  [[nodiscard]] bool must_be_visible() const noexcept {
    return !reads() && ((order.flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0 ||
                        connection.engine.counters.write != nullptr);
  }

  /// Null unless its native key allows this access to the whole piece.
  [[nodiscard]] const wire::NativeKey* native_key(const fi_rma_iov& piece) const noexcept {
    if (!connection.key_exchange) return nullptr;
    const auto found = connection.key_exchange->known.find(piece.key);
    if (found == connection.key_exchange->known.end()) return nullptr;
    const wire::NativeKey& key = found->second;
    const bool allowed = key.lead.has(reads() ? wire::kReadable : wire::kWritable) &&
                         MemoryRange{key.base, key.size}.covers({piece.addr, piece.len});
    return allowed ? &key : nullptr;
  }

  [[nodiscard]] bool may_go_natively() const noexcept {
    // An inject must reach the link within its call, so it is one transfer or none.
    return size_ != 0 && (order.flags & FI_REMOTE_CQ_DATA) == 0 && (!injected() || remote_.size() == 1) &&
           std::all_of(remote_.begin(), remote_.end(),
                       [&](const fi_rma_iov& piece) { return native_key(piece); });
  }

  bool advance() override {
    if (way_ == Way::undecided && one_sided() && may_go_natively()) {
      way_ = Way::native;
      move_on();
      if (moves_ != 0) {
        leave_queue();
        return true;
      }
    }
    way_ = Way::through_target;
    if (!send_requests(reads() ? wire::Kind::read : wire::Kind::write,
                       [this](auto... where) { return next_part(where...); }))
      return false;
    ++connection.lane.statistics.target_rma_operations;
    connection.lane.statistics.target_rma_bytes += size_;
    return true;
  }

  void move_on() {
    while (moves_ < kMostMoves && moved_ != size_) {
      std::size_t offset = moved_;
      const fi_rma_iov* piece = remote_.data();
      for (; offset >= piece->len; ++piece) offset -= piece->len;
      const wire::NativeKey* const key = native_key(*piece);
      const std::span<std::byte> run =
          local_.run(moved_, std::min(piece->len - offset, max_move(connection)));
      if (key == nullptr ||
          !start_move(*this, reads() ? Transfer::Kind::read : Transfer::Kind::write, Purpose::application,
                      run, {key->spot.address + (piece->addr - key->base) + offset, key->spot.key},
                      piece->key, !injected())) {
        way_ = Way::failed_natively;
        return;
      }
      begin();
      ++moves_;
      moved_ += run.size();
    }
  }

  /// It goes ahead of requests that have not begun, because one of them may be a fence that waits for it.
  void retry_through_target() noexcept {
    way_ = Way::through_target;
    const auto place = std::find_if(connection.requests.begin(), connection.requests.end(),
                                    [](Task& task) { return !static_cast<Operation&>(task).begun(); });
    connection.requests.insert(place, *this);
    connection.schedule();
    connection.update_clear();
  }

  Part next_part(std::size_t offset, std::size_t most, std::uint64_t key) {
    const std::uint64_t flags =
        one_sided() && most != 0 && !connection.keys().known.contains(key) ? wire::kWantsKey : 0;
    if (reads()) return {most, {}, flags};
    const Bytes body =
        connection.engine.gather(local_, offset, std::min(most, fragment_size(connection, size_)));
    return {body.size(), body, flags};
  }

  [[nodiscard]] bool done() const noexcept override {
    return way_ == Way::through_target && requests_answered();
  }
  [[nodiscard]] bool exposes_memory() const noexcept override { return moves_ != 0; }

  Way way_ = Way::undecided;
  bool flushed_ = false;
  std::size_t moves_ = 0;
  std::size_t moved_ = 0;
  Pieces local_;
  std::array<std::byte, limits::kInjectSize> copy_;
};

}  // namespace

ssize_t start_rma(Engine& engine, const Order& order, const Pieces& local, const RemotePieces& remote) {
  const Admission admission = admit(engine, order);
  if (admission.connection == nullptr) return admission.result;
  return start_task<Rma>(*admission.connection, order, local, remote).submit();
}

void on_native_key(Connection& connection, const wire::NativeKey& key) {
  wire::require(connection.lane.traits.level == Level::one_sided,
                "it sends a native key over a link without any");
  // Only keys that we asked for are kept, so a peer cannot fill our memory.
  const auto asked = connection.keys().known.find(key.key);
  if (asked != connection.keys().known.end()) asked->second = key;
}

void forget_native_key(Connection& connection, std::uint64_t key) noexcept {
  if (connection.key_exchange) connection.key_exchange->known.erase(key);
}

}  // namespace weft
