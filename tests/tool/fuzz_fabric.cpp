// Any input is refused with an Error, or else survives a round trip through each format and can be compared.
#include <cstdlib>
#include <optional>

#include "fabric/dot.hpp"
#include "fabric/summary.hpp"
#include "fabric/topology.hpp"
#include "fi/diagnostics.hpp"
#include "samples.hpp"

namespace weft::fabric {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void exercise(const Fabric& fabric) {
  static const Checks all = Checks::parse("sw,ca,router,port,lid,nodedesc,link");
  static const Fabric other = load(sample("version1.weft"));

  const std::string snapshot = write_snapshot(fabric, {});
  const Fabric reread = load(snapshot);
  require(write_snapshot(reread, {}) == snapshot);
  require(compare(fabric, reread, all).changes.empty());

  const std::string topology = write_topology(fabric, {});
  // Topology text without a cable is taken to be cut off.
  if (topology.find("\n[") != std::string::npos)
    require(compare(fabric, load(topology), all).changes.empty());

  for (const Diff& diff : {compare(fabric, other, all), compare(other, fabric, all)}) {
    require(diff.changes.empty() || !summarize(diff, {}).empty());
    require(diff.changes.empty() == write_topology(diff, {}).empty());
    write_dot(diff, {});
  }
}

void fuzz(const std::string& bytes) {
  std::optional<Fabric> fabric;
  try {
    if (is_binary_cache(bytes)) return check_binary_cache("file", bytes);
    fabric.emplace(load(bytes));
  } catch (const Error& error) {
    require(std::string_view(error.what()).starts_with("file:"));
  }
  if (fabric) exercise(*fabric);
  try {
    const Names names("map", bytes);
  } catch (const Error& error) {
    require(std::string_view(error.what()).starts_with("map:"));
  }
}

}  // namespace
}  // namespace weft::fabric

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  weft::fabric::fuzz({data, size});
  return 0;
}
