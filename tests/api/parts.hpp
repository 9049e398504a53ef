// What the suite's second processes do. Each part has a name, by which a new process image finds it.
#pragma once

#include <string>

#include "support/child.hpp"

namespace weft::test {

/// False over libfabric's verbs provider, which a fork child cannot use once its parent has.
bool fork_children_can_connect();

/// Must have static lifetime.
class Part {
 public:
  using Body = void (*)(const Line& parent);

  Part(std::string name, Body body);

  /// In a fork child, or in a new image of this program if that could not connect.
  [[nodiscard]] Child start() const;
  /// In a new image of this program. `launcher` is shell words that go before its path.
  [[nodiscard]] Child launch(const std::string& launcher) const;

  /// The program's work under --peer, with the parent on standard input and output. Returns the exit status.
  static int play(const std::string& name);

 private:
  std::string name_;
  Body body_;
};

/// The launcher of the *TwoHosts* cases' peer. Empty for this host.
inline std::string peer_launcher;

}  // namespace weft::test
