// Whether a program would find the provider, and which links it would get.
#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace weft::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPlugin = "libweft-fi.so";

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string dotted(std::uint32_t version) { return text("{}.{}", FI_MAJOR(version), FI_MINOR(version)); }

std::optional<std::uint32_t> listed_version() {
  fi_info* first = nullptr;
  if (fi_getinfo(fi_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &first) != 0)
    return std::nullopt;
  const Info list(first);
  for (const fi_info* entry = first; entry != nullptr; entry = entry->next)
    if (std::string_view(entry->fabric_attr->prov_name) == "weft") return entry->fabric_attr->prov_version;
  return std::nullopt;
}

/// FI_PROVIDER is a list of the providers to use, or after "^" of those to hide.
bool hides_weft(const std::string& filter) {
  const bool negated = filter.starts_with('^');
  const bool listed = strcasestr(text(",{},", filter.substr(negated ? 1 : 0)).c_str(), ",weft,") != nullptr;
  return !filter.empty() && listed == negated;
}

bool holds_plugin(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(directory / kPlugin, ignored);
}

/// The plug-in that was built or installed with this program.
std::string own_directory() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* relative : {WEFT_INSTALLED_PLUGIN_DIRECTORY, "../lib"})
    if (holds_plugin(programs / relative)) return (programs / relative).lexically_normal();
  return text("<the directory of {}>", kPlugin);
}

/// libfabric 1.17 says nothing when a plug-in fails to load.
std::string load_error(const std::string& directories) {
  for (std::size_t start = 0, end = 0; start < directories.size(); start = end + 1) {
    end = std::min(directories.find(':', start), directories.size());
    const fs::path directory = directories.substr(start, end - start);
    if (!holds_plugin(directory)) continue;
    const std::unique_ptr<void, int (*)(void*)> library(dlopen((directory / kPlugin).c_str(), RTLD_NOW),
                                                        dlclose);
    if (!library) return dlerror();
  }
  return {};
}

void check_reach(Findings& findings, const ChosenLink& chosen, Reach reach) {
  if (chosen.type != nullptr && chosen.survey.device == "lo")
    findings.push_back({Verdict::warning, "links",
                        "the network link uses loopback, so a job cannot span hosts",
                        "give another interface an address, or name it in FI_WEFT_IFACE"});
  if (chosen.type != nullptr) return;
  if (reach == Reach::local) {
    findings.push_back({Verdict::warning, "links",
                        chosen.why_none + "; ranks of one host will use the network",
                        "add shm to FI_WEFT_LINKS, or remove the cause"});
    return;
  }
  // Hardware that is there was meant to be used; a host without any may be all that the job needs.
  const bool down = chosen.survey.state == LinkSurvey::State::down;
  findings.push_back({down ? Verdict::failure : Verdict::warning, "links",
                      chosen.why_none + "; a job cannot span hosts",
                      "bring an adapter's port up, or name a usable network link in FI_WEFT_LINKS"});
}

}  // namespace

bool check_plugin(Findings& findings) {
  const std::string filter = variable("FI_PROVIDER"), directories = variable("FI_PROVIDER_PATH");
  if (const std::optional<std::uint32_t> version = listed_version()) {
    findings.push_back(
        {Verdict::ok, "plug-in", text("libfabric {} finds weft {}", dotted(fi_version()), dotted(*version))});
    if (hides_weft(filter))
      findings.push_back({Verdict::failure, "plug-in", text("FI_PROVIDER='{}' hides it", filter),
                          "export FI_PROVIDER=weft"});
    else if (filter != "weft")
      findings.push_back({Verdict::warning, "plug-in",
                          text("FI_PROVIDER is {}, so a program may pick another provider",
                               filter.empty() ? "not set" : text("'{}'", filter)),
                          "export FI_PROVIDER=weft"});
    return true;
  }
  if (const std::string error = load_error(directories); !error.empty()) {
    findings.push_back({Verdict::failure, "plug-in", "it cannot be loaded: " + error,
                        "install what it needs, or build it again on this host"});
  } else {
    findings.push_back({Verdict::failure, "plug-in",
                        text("libfabric {} does not find weft with FI_PROVIDER_PATH='{}'",
                             dotted(fi_version()), directories),
                        text("export FI_PROVIDER=weft FI_PROVIDER_PATH={}", own_directory())});
  }
  return false;
}

void check_links(Findings& findings, const HostLinks& links) {
  for (const LinkStatus& link : links.all)
    findings.push_back({link.usable() ? Verdict::ok : Verdict::note, text("link {}", link.type->name),
                        text("{}: {}", link.state(), link.detail())});
  if (!links.choice) {
    findings.push_back(
        {Verdict::failure, "links", links.error, "correct or unset the setting, or remove the cause"});
    return;
  }
  check_reach(findings, links.choice->local, Reach::local);
  check_reach(findings, links.choice->network, Reach::network);
}

}  // namespace weft::doctor
