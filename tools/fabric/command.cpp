#include "fabric/command.hpp"

#include "base/text.hpp"
#include "fabric/dot.hpp"
#include "fabric/formats.hpp"
#include "fabric/snapshot.hpp"
#include "fabric/summary.hpp"
#include "fabric/topology.hpp"
#include "files.hpp"
#include "json.hpp"

namespace weft::fabric {
namespace {

Fabric load(const std::string& path) {
  std::string bytes = read_file(path, kMaxFileBytes);
  if (is_binary_cache(bytes)) return read_binary_cache(path, bytes);
  return read_text(path, decode_text(path, std::move(bytes)));
}

/// The file's fabric, or else the live one.
Fabric obtain(const std::optional<std::string>& path, const ScanOptions& scan) {
  Fabric fabric = path ? load(*path) : discover(scan);
  if (const std::size_t ports = fabric.unanswered_ports(); ports != 0)
    print_warning(text("{}: the scan is partial; ports that did not answer: {}",
                       path.value_or("the live fabric"), ports));
  return fabric;
}

Names load_names(const std::optional<std::string>& path) {
  if (!path) return {};
  Names names(*path, decode_text(*path, read_file(*path, kMaxFileBytes)));
  for (const std::string& warning : names.warnings()) print_warning(warning);
  return names;
}

std::string render(const Fabric& fabric, const Names& names, const Options& options) {
  if (options.dot) return write_dot(Diff{fabric, fabric}, names);
  return options.json ? to_json(fabric, names) : write_topology(fabric, names);
}

std::string render(const Diff& diff, const Names& names, const Options& options) {
  if (options.dot) return write_dot(diff, names);
  const std::vector<Event> events = summarize(diff, names);
  if (options.json) return to_json(diff, events, names);
  std::string out = write_topology(diff, names);
  if (!events.empty()) out += "\n# Summary\n";
  for (const Event& event : events) out += text("# {}: {}\n", event.what, event.detail);
  return out;
}

}  // namespace

int run(const Options& options) {
  const Checks checks = Checks::parse(options.checks);
  const Names names = load_names(options.name_map);
  // Read first: --cache may name the same file, and a bad file should not cost a scan.
  const std::optional<Fabric> old =
      options.diff ? std::optional(obtain(options.diff, options.scan)) : std::nullopt;
  const Fabric fabric = obtain(options.load_cache, options.scan);
  if (options.cache) replace_file(*options.cache, write_snapshot(fabric, names));
  if (!old) {
    print(render(fabric, names, options));
    return 0;
  }
  const Diff diff = compare(*old, fabric, checks);
  print(render(diff, names, options));
  return diff.changes.empty() ? 0 : 1;
}

}  // namespace weft::fabric
