#pragma once

#include "proto/receive.hpp"

namespace weft {

/// A matched message whose payload is still coming: the rest of an eager one, or a rendezvous.
class Inflow final : public Task {
 public:
  static constexpr Role kRole = Role::inflow;

  /// Calls `take` for the receive last, so that nothing has changed if either throws.
  template <typename Take>
  static Inflow& start(Connection& connection, const Envelope& envelope, wire::TaskId sender, Take take) {
    Inflow& inflow = start_task<Inflow>(connection, envelope, sender);
    try {
      inflow.id();
      inflow.receive_ = &take();
    } catch (...) {
      inflow.retire();
      throw;
    }
    return inflow;
  }

  Inflow(Connection& owner, const Envelope& envelope, wire::TaskId sender) noexcept
      : Task(owner, kRole), envelope_(envelope), sender_(sender) {
    ++owner.engine.inflows;
  }
  ~Inflow() override;

  /// Makes it the connection's partial message, of which `arrived` is here.
  void continue_eager(Bytes arrived) noexcept;
  /// Asks for an announced payload.
  void pull(const wire::Readable& first) noexcept;

  void on_chunk(std::size_t offset, Bytes bytes);
  /// As on_chunk(). Returns false if the loan was declined or failed.
  bool on_lent_chunk(std::size_t offset, Loan& loan);
  void on_offer(std::uint64_t number, std::size_t offset, const wire::Readable& readable);
  void on_moved(std::uint64_t number, int error) override;
  /// Fails the receive if this is that task's message.
  bool withdraw_if_from(wire::TaskId sender);

  bool push() override { return true; }
  void fail(const Failure& failure) noexcept override;

 private:
  /// An offer takes one read for each piece of the receive buffer that it touches.
  struct Reading {
    std::uint32_t moves = 0;
    std::uint32_t size = 0;
    /// The tail that must come in chunks: all of it once a read has failed.
    std::uint32_t unread = 0;
  };

  void send_pull(std::uint64_t offer, std::uint64_t unread) noexcept;
  void arrived(std::size_t size);

  const Envelope envelope_;
  const wire::TaskId sender_;
  Receive* receive_ = nullptr;
  /// The bytes that the sender will supply, and how many of them have not come.
  std::size_t wanted_ = 0;
  std::size_t missing_ = 0;
  std::size_t moves_ = 0;
  std::array<Reading, wire::kOffers> readings_;
};

void on_offer(Connection& connection, const wire::Offer& offer);

}  // namespace weft
