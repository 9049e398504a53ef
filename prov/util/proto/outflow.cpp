#include "proto/outflow.hpp"

#include <algorithm>
#include <utility>

#include "proto/move.hpp"

namespace weft {
namespace {

/// A shorter run is cheaper to copy than to register and read.
constexpr std::size_t kLeastOffer = 4096;

bool may_offer(const Connection& connection, const Pieces& payload) {
  return connection.lane.cache && payload.size() > connection.lane.traits.eager_limit;
}

}  // namespace

bool Outflow::has_offers() const noexcept {
  return offers_ && std::any_of(offers_->slots.begin(), offers_->slots.end(),
                                [](const Offer& offer) { return static_cast<bool>(offer.pin); });
}

std::uint64_t Outflow::take_next_piece(Connection& connection, const Pieces& payload, std::size_t end) {
  if (!offers_) offers_ = std::make_unique<Offers>();
  const Bytes run = payload.run(next_, std::min(end - next_, max_move(connection)));
  const Extent extent{next_, run.size()};
  next_ += run.size();

  Pin pin;
  if (run.size() >= std::min(kLeastOffer, max_move(connection))) {
    pin = connection.lane.cache->acquire({reinterpret_cast<std::uintptr_t>(run.data()), run.size()},
                                         {.remote_read = true});
  }
  if (!pin) {
    copying_ = extent;
    return wire::kNoOffer;
  }
  std::uint64_t number = 0;
  while (offers_->slots[number].extent.size != 0) ++number;
  offers_->slots[number] = {extent, std::move(pin)};
  ++offers_->in_use;
  return number;
}

wire::Readable Outflow::readable(std::uint64_t number, const Pieces& payload) const noexcept {
  const Offer& offer = offers_->slots[number];
  const Registration& registration = *offer.pin.get();
  const auto start = reinterpret_cast<std::uintptr_t>(payload.run(offer.extent.offset, 1).data());
  return {offer.extent.size,
          {registration.remote.address + (start - registration.range.start), registration.remote.key}};
}

wire::Readable Outflow::first_offer(Connection& connection, const Pieces& payload) {
  if (!may_offer(connection, payload)) return {};
  if (take_next_piece(connection, payload, payload.size()) != wire::kNoOffer) return readable(0, payload);
  *this = {};
  return {};
}

void Outflow::on_pull(const wire::Pull& pull, std::size_t size) {
  wire::require(pull.wanted <= size && (!pulled_ || pull.wanted == wanted_),
                "it pulls bytes that do not exist");
  pulled_ = true;
  receiver_ = pull.receiver;
  wanted_ = pull.wanted;
  if (pull.offer == wire::kNoOffer) return;

  wire::require(offers_ && pull.offer < wire::kOffers && offers_->slots[pull.offer].pin,
                "it answers no open offer");
  Offer& offer = offers_->slots[pull.offer];
  const std::size_t end =
      std::max(offer.extent.offset, std::min(wanted_, offer.extent.offset + offer.extent.size));
  wire::require(pull.unread <= end - offer.extent.offset, "it leaves more unread than was offered");
  offer = {{end - pull.unread, pull.unread}, {}};
  if (pull.unread == 0) --offers_->in_use;
}

bool Outflow::send_chunks(Connection& connection, const Pieces& payload, Extent& extent,
                          Operation* proved) noexcept {
  // With other streams behind it, nobody waits for the receiver to catch up, so pieces can be large.
  const bool followed = &connection.streams.front() != &connection.streams.back();
  while (extent.size != 0) {
    if (lends_) {
      // Loans never fill the link, so nothing else would give other peers their turn.
      if (std::exchange(connection.lent_in_flush, true)) {
        connection.engine.come_back();
        return false;
      }
      const Bytes run = payload.run(extent.offset, std::min(extent.size, kLargestLoan));
      lends_ = connection.lend(wire::Chunk{{wire::Kind::chunk, 0, receiver_}, extent.offset}, run);
      if (lends_) extent = {extent.offset + run.size(), extent.size - run.size()};
      continue;
    }
    const std::size_t size =
        std::min(extent.size, fragment_size(connection, followed ? SIZE_MAX : payload.size()));
    const Bytes body = connection.engine.gather(payload, extent.offset, size);
    // The request rides on the chunk itself, because a receiver that has all its bytes may stop polling.
    const bool wants_ack = proved != nullptr && body.size() == extent.size;
    if (!connection.send(
            wire::Chunk{{wire::Kind::chunk, wants_ack ? wire::kWantsAck : 0, receiver_}, extent.offset},
            body))
      return false;
    if (wants_ack) proved->await_ack();
    extent = {extent.offset + body.size(), extent.size - body.size()};
  }
  return true;
}

bool Outflow::push(Connection& connection, const Pieces& payload, Operation* proved) {
  for (std::size_t number = 0; offers_ && number < wire::kOffers; ++number) {
    Offer& offer = offers_->slots[number];
    if (offer.pin || offer.extent.size == 0) continue;
    if (!send_chunks(connection, payload, offer.extent, proved)) return false;
    --offers_->in_use;
  }
  while (send_chunks(connection, payload, copying_, proved)) {
    if (next_ >= wanted_ || (offers_ && offers_->in_use == wire::kOffers)) return true;
    if (!may_offer(connection, payload)) {
      copying_ = {next_, wanted_ - next_};
      next_ = wanted_;
      lends_ = would_lend(connection, payload, wanted_);
    } else if (const std::uint64_t number = take_next_piece(connection, payload, wanted_);
               number != wire::kNoOffer) {
      connection.reply(wire::Offer{{wire::Kind::offer, 0, receiver_},
                                   number,
                                   offers_->slots[number].extent.offset,
                                   readable(number, payload)});
    }
  }
  return false;
}

}  // namespace weft
