#pragma once

namespace weft::shm {

/// Why a channel ends.
struct Ending {
  /// A positive FI_* value.
  int error = 0;
  /// Static text about the peer.
  const char* cause = nullptr;
  /// Whether a new channel to the same endpoint could work.
  bool passing = false;
};

}  // namespace weft::shm
