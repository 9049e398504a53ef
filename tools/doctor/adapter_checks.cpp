// Adapters as the kernel describes them, which it does even if libibverbs cannot open them.
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace weft::doctor {
namespace {

namespace fs = std::filesystem;

/// The same variable moves it for libibverbs.
fs::path sysfs() {
  const char* const moved = std::getenv("SYSFS_PATH");
  return moved != nullptr ? moved : "/sys";
}

/// Empty if it cannot be read, as is the case for an unused GID.
std::string attribute(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

long number(const fs::path& path) { return std::strtol(attribute(path).c_str(), nullptr, 0); }

/// "ACTIVE", from "4: ACTIVE".
std::string state_name(const fs::path& path) {
  const std::string line = attribute(path);
  return line.substr(line.rfind(' ') + 1);
}

/// In numerical order.
std::vector<std::string> entries(const fs::path& directory) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, absent))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end(), [](const std::string& one, const std::string& other) {
    return one.size() != other.size() ? one.size() < other.size() : one < other;
  });
  return names;
}

void check_gids(Findings& findings, const std::string& subject, const fs::path& port) {
  constexpr std::string_view kNoInterface = "0000:0000:0000:0000";
  std::string list;
  for (const std::string& index : entries(port / "gids")) {
    const std::string gid = attribute(port / "gids" / index);
    if (gid.empty() || gid.ends_with(kNoInterface)) continue;
    const std::string type = attribute(port / "gid_attrs/types" / index);
    list += text("{}GID {} is {}{}", list.empty() ? "" : ", ", index, gid,
                 type.empty() ? "" : text(" ({})", type));
  }
  if (list.empty())
    findings.push_back(
        {Verdict::warning, subject, "it has no GID", "bring its network interface up, with an IP address"});
  else
    findings.push_back({Verdict::ok, subject, list});
}

void check_port(Findings& findings, const std::string& subject, const fs::path& port) {
  const std::string state = state_name(port / "state"), physical = state_name(port / "phys_state");
  const std::string layer = attribute(port / "link_layer");
  const auto warn_of = [&](std::string detail, std::string fix) {
    findings.push_back({Verdict::warning, subject, std::move(detail), std::move(fix)});
  };
  if (state == "DOWN") {
    return warn_of(
        text("{}, DOWN ({})", layer, physical),
        layer != "InfiniBand" ? "check the cable, and bring its network interface up"
        : physical == "Disabled"
            ? "enable the port with ibportstate"
            : "check the cable and the switch port; `weft fabric --diff` on another host shows what changed");
  }
  const std::string summary = text("{}, {}, {}", layer, state, attribute(port / "rate"));
  if (layer == "InfiniBand") {
    const long lid = number(port / "lid"), manager = number(port / "sm_lid");
    // An unconfigured port may show the permissive LID.
    constexpr long kFirstMulticastLid = 0xc000;
    if (state != "ACTIVE" || lid == 0 || lid >= kFirstMulticastLid || manager == 0)
      return warn_of(summary + ": no subnet manager has configured it",
                     "start opensm on one host, or the switch's own subnet manager");
    findings.push_back({Verdict::ok, subject,
                        text("{}, LID {}, LMC {}, subnet manager at LID {}", summary, lid,
                             number(port / "lid_mask_count"), manager)});
  } else if (state == "ACTIVE") {
    findings.push_back({Verdict::ok, subject, summary});
  } else {
    return warn_of(summary, "bring its network interface up");
  }
  check_gids(findings, subject, port);
}

bool may_run_on(const fs::path& numa_node) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return true;
  const std::vector<std::string> names = entries(numa_node);
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return name.starts_with("cpu") && std::isdigit(static_cast<unsigned char>(name[3])) != 0 &&
           CPU_ISSET(std::strtoul(&name[3], nullptr, 10), &allowed);
  });
}

void check_distance(Findings& findings, const std::string& name, const fs::path& adapter) {
  const std::string home = attribute(adapter / "device/numa_node");
  const fs::path nodes = sysfs() / "devices/system/node";
  // One figure for each node, in order.
  std::ifstream distances(nodes / ("node" + home) / "distance");
  if (!distances) return findings.push_back({Verdict::ok, name, "it belongs to no NUMA node"});

  std::string list;
  bool near = false;
  for (const std::string& node : entries(nodes)) {
    int distance = 0;
    if (!node.starts_with("node") || !(distances >> distance) || !may_run_on(nodes / node)) continue;
    list += text("{}{} to node {}", list.empty() ? "" : ", ", distance, node.substr(4));
    near = near || node == "node" + home;
  }
  findings.push_back(
      {near ? Verdict::ok : Verdict::warning, name,
       text("it is on NUMA node {}; distance to this process's CPUs: {}", home, list),
       near ? "" : text("bind the ranks that use it to that node: numactl --cpunodebind={}", home)});
}

}  // namespace

bool check_adapters(Findings& findings) {
  const fs::path adapters = sysfs() / "class/infiniband";
  const std::vector<std::string> names = entries(adapters);
  if (names.empty())
    findings.push_back({Verdict::note, "adapters", "the kernel knows no RDMA adapter",
                        "if this host has one, load its driver (such as mlx5_ib) and ib_uverbs"});
  for (const std::string& name : names) {
    for (const std::string& port : entries(adapters / name / "ports"))
      check_port(findings, text("{} port {}", name, port), adapters / name / "ports" / port);
    check_distance(findings, name, adapters / name);
  }
  return !names.empty();
}

}  // namespace weft::doctor
