// An endpoint of the provider below that says whatever a test wants to a core link.
#pragma once

#include <algorithm>

#include "base/process.hpp"
#include "port.hpp"

namespace weft::test {

class Impostor {
 public:
  explicit Impostor(const Address& target) : route_(port_.add_route(target.network)) {
    port_.replenish(0);
    greeting.sender = {.network_code = target.network_code, .id = random_id(), .network = port_.name()};
    greeting.sender.seal();
    greeting.target = target.id;
    greeting.terms = {.serial = 1, .capacity = domain_.choice.capacity};
  }

  /// Returns once the provider has taken the message. The link's control thread answers the connection.
  void say(core::wire::Header header, Bytes payload) {
    core::Buffer& buffer = port_.buffers().take(sizeof header + payload.size());
    std::memcpy(buffer.message, &header, sizeof header);
    std::copy(payload.begin(), payload.end(), buffer.message + sizeof header);
    buffer.payload_size = payload.size();
    while (port_.send(buffer, route_) == -FI_EAGAIN) listen();
    listen();
  }

  void say(core::wire::Kind kind, std::uint64_t token, Bytes payload = {}, core::Count sequence = 0) {
    say({token, static_cast<std::uint32_t>(payload.size()), static_cast<std::uint32_t>(kind), sequence},
        payload);
  }

  void greet(core::wire::Kind kind, std::uint64_t token) {
    say(kind, token, std::as_bytes(std::span(&greeting, 1)));
  }

  void listen() {
    for (const core::Completion& completion : port_.poll()) {
      auto& buffer = static_cast<core::Buffer&>(*completion.operation);
      if (buffer.role == core::Item::Role::send) {
        port_.buffers().give_back(buffer);
        continue;
      }
      if (const auto message = core::wire::parse({buffer.message, completion.size}))
        heard.push_back(message->header);
      port_.recycle(buffer);
    }
  }

  [[nodiscard]] bool has_heard(core::wire::Kind kind, std::uint64_t token) {
    listen();
    return std::any_of(heard.begin(), heard.end(), [&](const core::wire::Header& header) {
      return header.token == token && header.kind == static_cast<std::uint32_t>(kind);
    });
  }

  /// As a peer that knows the target's address would send it.
  core::wire::Greeting greeting{};
  std::vector<core::wire::Header> heard;

 private:
  core::Domain domain_{core::choose()};
  core::Port port_{domain_};
  core::Port::Route route_;
};

}  // namespace weft::test
