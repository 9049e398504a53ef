// An InfiniBand subnet, as any source describes it. What the source does not record is left empty.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fabric/rate.hpp"

namespace weft::fabric {

inline constexpr std::size_t kMaxNodes = 1'000'000;
inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;
inline constexpr std::uint8_t kMaxLmc = 7;

/// Zero stands for unknown, except as the GUID of a node: a faulty one may have it.
using Guid = std::uint64_t;

/// A management attribute, less the fields that the model names. It is kept for the record and never decoded.
using Block = std::array<std::uint8_t, 64>;
/// Zero stands for none.
using BlockId = std::uint32_t;
using Blocks = std::map<BlockId, Block>;

enum class Kind : std::uint8_t { kSwitch, kAdapter, kRouter };
inline constexpr std::array kKinds{Kind::kSwitch, Kind::kAdapter, Kind::kRouter};

/// What a kind is called in our own output, and in ibnetdiscover's headers, node names and GUID lines.
struct KindWords {
  std::string_view noun, header, prefix, guid_key;
};
const KindWords& words(Kind kind) noexcept;

/// By PortInfo's code.
inline constexpr std::array<std::string_view, 5> kStateNames{"", "down", "init", "armed", "active"};

struct Node;

struct Port {
  std::uint8_t number = 0;
  /// The number on the chassis, where that differs.
  std::uint8_t external_number = 0;
  std::uint8_t state = 0;
  /// The scan got no answer from this port or from its far end, so what is plugged in is unknown.
  bool unanswered = false;
  /// A switch has these three on port 0 only.
  Guid guid = 0;
  std::optional<std::uint16_t> lid;
  std::optional<std::uint8_t> lmc;
  Rate rate;
  /// Zero if there is no cable.
  std::uint8_t far_number = 0;
  Guid far_guid = 0;
  /// Set by Fabric, on both ends of each cable.
  const Node* far = nullptr;
  BlockId info = 0;
  /// Where the source describes it; for errors.
  std::uint32_t line = 0;
};

struct Node {
  Guid guid = 0;
  Kind kind = Kind::kAdapter;
  std::uint8_t port_count = 0;
  std::optional<bool> enhanced_port0;
  /// Any bytes but zero.
  std::string description;
  std::optional<std::uint32_t> vendor;
  std::optional<std::uint16_t> device;
  Guid system_guid = 0;
  BlockId info = 0;
  BlockId switch_info = 0;
  std::uint32_t line = 0;
  /// In a Fabric, sorted by number. A port that is not listed has no cable.
  std::vector<Port> ports;

  [[nodiscard]] const Port* port(unsigned number) const noexcept;
  /// The port whose GUID, LID and LMC apply to port `number`; one without any if that is not listed.
  [[nodiscard]] const Port& address(unsigned number) const noexcept;
};

/// Throws an Error that reads "`source`:`line`: `cause`". Line 0 is left out.
[[noreturn]] void malformed(std::string_view source, std::uint32_t line, std::string_view cause);

class Fabric {
 public:
  /// Whether a source lists each cable at both ends, so that a lone end shows that something is missing.
  enum class Ends { kBoth, kEither };

  /// Sorts the nodes and joins the cables. Throws if they contradict each other.
  Fabric(std::string_view source, std::vector<Node> nodes, Ends ends, Blocks blocks = {});
  Fabric(Fabric&&) = default;

  /// By kind, then GUID.
  [[nodiscard]] const std::vector<Node>& nodes() const noexcept { return nodes_; }
  [[nodiscard]] const Node* find(Guid guid) const noexcept;
  /// This fabric's record of a node of another fabric.
  [[nodiscard]] const Node* counterpart(const Node& node) const noexcept;
  [[nodiscard]] const Blocks& blocks() const noexcept { return blocks_; }

  /// Has no effect on a port with a cable. Pointers to the node's ports do not survive it.
  void mark_unanswered(Guid node, std::uint8_t port);
  /// The fabric is partial unless this is zero.
  [[nodiscard]] std::size_t unanswered_ports() const noexcept;

 private:
  void join(std::string_view source, Node& node, const Port& port, Ends ends);

  std::vector<Node> nodes_;
  std::unordered_map<Guid, Node*> by_guid_;
  Blocks blocks_;
};

/// Picks one end of each cable: an adapter's or router's before a switch's, else the lower GUID and port.
bool is_first_end(const Node& node, const Port& port) noexcept;

}  // namespace weft::fabric
