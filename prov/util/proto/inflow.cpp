#include "proto/inflow.hpp"

#include "proto/move.hpp"

namespace weft {

Inflow::~Inflow() {
  --connection.engine.inflows;
  if (receive_ != nullptr) drop_receive(connection.engine, *receive_);
}

void Inflow::continue_eager(Bytes arrived) noexcept {
  connection.partial_task = id();
  receive_->buffer.write(0, arrived);
  wanted_ = envelope_.size;
  missing_ = wanted_ - arrived.size();
}

void Inflow::send_pull(std::uint64_t offer, std::uint64_t unread) noexcept {
  connection.reply(wire::Pull{{wire::Kind::pull, 0, sender_}, id(), wanted_, offer, unread});
}

void Inflow::pull(const wire::Readable& first) noexcept {
  missing_ = wanted_ = std::min(envelope_.size, receive_->buffer.size());
  try {
    // If the first offer holds all that we want, its answer is the only pull.
    if (first.size == 0 || first.size < wanted_) send_pull(wire::kNoOffer, 0);
    if (first.size != 0) on_offer(0, 0, {std::min<std::size_t>(first.size, wanted_), first.spot});
    arrived(0);
  } catch (const std::exception&) {
    connection.abandon_for_exception();
  }
}

void Inflow::on_offer(std::uint64_t number, std::size_t offset, const wire::Readable& readable) {
  wire::require(connection.lane.cache && number < wire::kOffers && readings_[number].moves == 0 &&
                    readable.size <= UINT32_MAX && MemoryRange{0, wanted_}.covers({offset, readable.size}) &&
                    offset + readable.size <= receive_->buffer.size(),
                "an offer does not fit its message");
  Reading& reading = readings_[number];
  std::size_t started = 0;
  while (started != readable.size) {
    const std::span<std::byte> run =
        receive_->buffer.run(offset + started, std::min(readable.size - started, max_move(connection)));
    const RemoteSpot from{readable.spot.address + started, readable.spot.key};
    if (!start_move(*this, Transfer::Kind::read, Purpose::message, run, from, number)) break;
    ++reading.moves;
    ++moves_;
    started += run.size();
  }
  reading.size = static_cast<std::uint32_t>(readable.size);
  reading.unread = static_cast<std::uint32_t>(readable.size - started);
  if (reading.moves == 0) send_pull(number, reading.unread);
}

void Inflow::on_moved(std::uint64_t number, int error) {
  Reading& reading = readings_[number];
  --moves_;
  if (error != 0) reading.unread = reading.size;
  if (--reading.moves != 0) return;
  send_pull(number, reading.unread);
  connection.lane.statistics.zero_copy_bytes += reading.size - reading.unread;
  arrived(reading.size - reading.unread);
}

void Inflow::on_chunk(std::size_t offset, Bytes bytes) {
  wire::require(MemoryRange{0, wanted_}.covers({offset, bytes.size()}), "a chunk lies outside its message");
  receive_->buffer.write_fragment(offset, bytes, offset, wanted_);
  arrived(bytes.size());
}

bool Inflow::on_lent_chunk(std::size_t offset, Loan& loan) {
  wire::require(MemoryRange{0, wanted_}.covers({offset, loan.size}), "a loan lies outside its message");
  const std::span<std::byte> place = receive_->buffer.run(offset, loan.size);
  if (place.size() != loan.size || !loan.copy_to(place.data())) return false;
  connection.lane.statistics.zero_copy_bytes += loan.size;
  arrived(loan.size);
  return true;
}

void Inflow::arrived(std::size_t size) {
  wire::require(size <= missing_, "a message has more bytes than it announced");
  missing_ -= size;
  if (missing_ != 0 || moves_ != 0) return;
  complete_receive(connection.engine, *std::exchange(receive_, nullptr), envelope_, connection.peer);
  retire();
}

bool Inflow::withdraw_if_from(wire::TaskId sender) {
  if (sender != sender_) return false;
  wire::require(moves_ == 0, "it withdraws a message that is being read");
  if (connection.partial_task == id()) break_partial_message(connection);
  abandoned = true;
  fail(Failure(FI_ECANCELED));
  return true;
}

void Inflow::fail(const Failure& failure) noexcept {
  fail_receive(connection.engine, *std::exchange(receive_, nullptr), envelope_, failure);
  retire();
}

void on_offer(Connection& connection, const wire::Offer& offer) {
  Inflow* const inflow = connection.task<Inflow>(offer.lead.task());
  wire::require(inflow != nullptr, "an offer is for no message");
  inflow->on_offer(offer.number, offer.offset, offer.readable);
}

}  // namespace weft
