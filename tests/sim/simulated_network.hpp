// A link that takes every liberty of the contract, and checks that the framework takes no more than its own.
#pragma once

#include <list>
#include <map>

#include "world.hpp"

namespace weft::sim {

/// A breach of the link contract, for showing that the checker notices.
enum class Plant { none, drop, duplicate, reorder, corrupt, leak };

class SimulatedNetwork final : public Network {
 public:
  /// Draws the link's traits from the world's seed.
  explicit SimulatedNetwork(World& world, Plant plant = Plant::none);
  ~SimulatedNetwork() override;

  void expect(int node) override { next_node_ = node; }
  bool step() override;
  void kill(int node) override;
  bool disturb(int node, int other) override;
  void hinder() override { refused_registrations_ = random_.below(6); }
  void heal() override { refused_registrations_ = 0; }
  [[nodiscard]] std::string complaint(bool closed) override;
  [[nodiscard]] std::size_t large_size() const override { return 6000; }

  /// Queues any bytes as a frame, if the two nodes are connected.
  void forge(int from, int to, Bytes frame);

 private:
  class Memory;
  class Port;
  struct End;
  struct Wire;

  void complain(bool wrong, const char* what);
  void settle_writes();
  void sever(Wire& wire);
  void plant_in(End& receiver);

  Random& random_;
  const Plant plant_;
  LinkTraits traits_;
  /// The frames or transfers that one direction of a wire holds.
  std::size_t depth_;
  std::size_t max_body_;
  bool varies_max_body_;

  int next_node_ = 0;
  std::size_t refused_registrations_ = 0;
  std::uint64_t last_key_ = 0;
  struct Grant {
    MemoryRange range;
    Access access;
    Purpose purpose;
  };
  std::map<std::uint64_t, Grant> grants_;
  /// Done, but not yet visible to the target's CPU.
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> unsettled_writes_;
  std::map<EndpointId, Port*> ports_;
  std::list<Wire> wires_;
  std::size_t wires_made_ = 0;
  const char* complaint_ = "";
};

}  // namespace weft::sim
