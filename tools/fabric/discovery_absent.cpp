#include <cerrno>

#include "base/text.hpp"
#include "fabric/discovery.hpp"

namespace weft::fabric {

Fabric discover(const ScanOptions& /*options*/) {
  refuse(ENOSYS,
         "this weft was built without libibnetdisc and cannot scan; give it a file with --load-cache");
}

Fabric read_binary_cache(std::string_view source, std::string_view /*bytes*/) {
  refuse(
      ENOSYS,
      "{}: this weft was built without libibnetdisc and cannot read a binary cache; turn it into text with "
      "'ibnetdiscover --load-cache'",
      source);
}

}  // namespace weft::fabric
