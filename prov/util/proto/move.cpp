#include "proto/move.hpp"

namespace weft {
namespace {

class Move final : public Task, public Transfer {
 public:
  Move(Connection& owner, Task* parent, const Transfer& transfer, Pin pin, std::uint64_t cookie) noexcept
      : Task(owner, Role::other), Transfer(transfer), parent_(parent), pin_(std::move(pin)), cookie_(cookie) {
    registration = pin_.get();
    if (kind == Kind::flush) ++connection.unfinished;
  }

  /// Goes straight to the link if nothing waits, so that it needs no further call.
  bool submit(bool wait) noexcept {
    if (connection.state < Connection::State::closing && connection.streams.empty() &&
        connection.channel->start(*this))
      return true;
    if (wait) {
      connection.streams.push_back(*this);
      connection.schedule();
    } else {
      retire();
    }
    return wait;
  }

  bool push() override {
    if (!connection.channel->start(*this)) return false;
    leave_queue();
    return true;
  }

  void finish(int error) {
    if (kind == Kind::flush) --connection.unfinished;
    // An error does not end the connection here, which would drop frames that have arrived: the link ends it
    // after those, or else the work is done again.
    const bool unseen = error == 0 ? kind == Kind::write : kind == Kind::flush;
    if (unseen && !connection.channel->writes_land_when_done) connection.unflushed = true;

    // On a connection that is closing, every task fails together.
    Task* const parent =
        connection.state < Connection::State::closing && !connection.engine.closing ? parent_ : nullptr;
    const std::uint64_t cookie = cookie_;

    retire();
    if (parent != nullptr) parent->on_moved(cookie, error);
  }

 private:
  Task* parent_;
  Pin pin_;
  std::uint64_t cookie_;
};

}  // namespace

bool start_move(Task& parent, Transfer::Kind kind, Purpose purpose, std::span<std::byte> local,
                RemoteSpot remote, std::uint64_t cookie, bool wait) {
  Lane& lane = parent.connection.lane;
  Pin pin;
  if (local.size() > lane.traits.max_unregistered) {
    pin = lane.cache->acquire({reinterpret_cast<std::uintptr_t>(local.data()), local.size()},
                              {.local_write = kind == Transfer::Kind::read});
    if (!pin) return false;
  }
  const Transfer transfer{
      .kind = kind, .purpose = purpose, .local = local.data(), .size = local.size(), .remote = remote};
  return start_task<Move>(parent.connection, &parent, transfer, std::move(pin), cookie).submit(wait);
}

void start_flush(Connection& connection, Task* parent) {
  const Transfer transfer{.kind = Transfer::Kind::flush, .purpose = Purpose::application};
  start_task<Move>(connection, parent, transfer, Pin{}, 0).submit(true);
  connection.unflushed = false;
}

void finish_move(Transfer& transfer, int error) { static_cast<Move&>(transfer).finish(error); }

}  // namespace weft
