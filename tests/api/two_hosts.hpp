// The part of the suite whose second endpoint may be on another host.
#pragma once

#include <string>

namespace weft::test {

/// Shell words that go before this program's path to start it as the peer. Empty for this host.
inline std::string peer_launcher;

/// The program's work under --peer: obeys what comes on standard input. Returns the exit status.
int run_as_peer();

}  // namespace weft::test
