#include "proto/short_request.hpp"

namespace weft {

void ShortRequest::note_sent() noexcept {
  id();
  requested(size_, true);
  LinkStatistics& statistics = connection.lane.statistics;
  if ((order.flags & FI_ATOMIC) != 0) {
    ++statistics.atomic_operations;
  } else {
    ++statistics.target_rma_operations;
    statistics.target_rma_bytes += size_;
  }
}

}  // namespace weft
