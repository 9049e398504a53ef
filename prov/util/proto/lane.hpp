#pragma once

#include <memory>
#include <string>

#include "fi/link.hpp"
#include "mr/registration_cache.hpp"

namespace weft {

struct Engine;

/// What an endpoint has started over one link, but for the two that say otherwise.
struct LinkStatistics {
  std::uint64_t eager_messages = 0;
  std::uint64_t eager_bytes = 0;
  std::uint64_t rendezvous_messages = 0;
  std::uint64_t rendezvous_bytes = 0;
  std::uint64_t received_messages = 0;
  /// Received straight from the sender's memory.
  std::uint64_t zero_copy_bytes = 0;
  std::uint64_t target_rma_operations = 0;
  std::uint64_t target_rma_bytes = 0;
  std::uint64_t native_rma_operations = 0;
  std::uint64_t native_rma_bytes = 0;
  std::uint64_t atomic_operations = 0;
};

/// One of an endpoint's links, and the framework's side of its contract: it hands each event to its protocol.
struct Lane final : LinkHost {
  explicit Lane(Engine& owner) noexcept : engine(owner) {}

  void on_accepted(Channel& channel, const Address& peer) noexcept override;
  void on_ready(Channel& channel) noexcept override;
  void on_frame(Channel& channel, Bytes frame) noexcept override;
  void on_loan(Channel& channel, Bytes head, Loan& body) noexcept override;
  void on_transfer(Channel& channel, Transfer& transfer, int error) noexcept override;
  void on_closed(Channel& channel, const Closure& closure) noexcept override;

  Engine& engine;
  /// Null if the endpoint has no link in this place, and then `why_none` says why.
  std::unique_ptr<Link> link;
  LinkStatistics statistics;
  LinkTraits traits;
  /// Null at Level::frames.
  std::shared_ptr<RegistrationCache> cache;
  const char* name = "";
  std::uint8_t code = 0;
  std::string why_none;
};

}  // namespace weft
