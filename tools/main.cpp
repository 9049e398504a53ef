// The command line.
#include <CLI/CLI.hpp>

#include "doctor/checks.hpp"
#include "fabric/command.hpp"
#include "files.hpp"
#include "info_command.hpp"

namespace {

constexpr int kTrouble = 2;

CLI::Option* add_json(CLI::App& command, bool& json) {
  return command.add_flag("--json", json, "Print JSON");
}

CLI::App& add_info(CLI::App& app, weft::info::Options& options) {
  CLI::App& command = *app.add_subcommand("info", "Show what fi_getinfo offers, or why it refuses");
  weft::info::HintFlags& hints = options.hints;
  command.add_option("--as", hints.program, "Ask as openmpi, mpich or intel-mpi does");
  command.add_option("-c,--caps", hints.caps, "Capabilities, such as 'FI_TAGGED|FI_RMA'");
  command.add_option("-m,--mode", hints.mode, "Modes, such as FI_CONTEXT");
  command.add_option("-t,--ep_type", hints.endpoint_type, "Endpoint type, such as FI_EP_RDM");
  command.add_option("-a,--addr_format", hints.address_format, "Address format");
  command.add_option("-d,--domain", hints.domain, "Domain name");
  command.add_option("-f,--fabric", hints.fabric, "Fabric name");
  for (const char* name : {"-n,--node", "-s,--src_addr", "-P,--port"})
    command.add_option(name)->description("Accepted as by fi_info; the answer does not depend on it");
  command.add_option("-p,--provider")->description("Accepted as by fi_info")->check(CLI::IsMember({"weft"}));
  command.add_flag("-v,--verbose", options.verbose, "Print the whole answer");
  add_json(command, options.json);
  command.footer("Exit status: 0 if accepted, 1 if refused, 2 on trouble.");
  return command;
}

CLI::App& add_doctor(CLI::App& app, bool& json) {
  CLI::App& command = *app.add_subcommand("doctor", "Check that a job can run on this host");
  add_json(command, json);
  command.footer("Exit status: 0 if a job can run, 1 if not, 2 on trouble.");
  return command;
}

CLI::App& add_fabric(CLI::App& app, weft::fabric::Options& options) {
  CLI::App& command = *app.add_subcommand("fabric", "Show an InfiniBand subnet, save it, or compare two");
  const auto file = [&](const char* name, std::optional<std::string>& path, const char* help) {
    return command
        .add_option_function<std::string>(
            name, [&path](const std::string& given) { path = given; }, help)
        ->type_name("FILE");
  };
  file("--cache", options.cache, "Write a snapshot of the fabric");
  file("--load-cache", options.load_cache,
       "Read a snapshot, or ibnetdiscover's output or cache, and do not scan");
  CLI::Option* diff = file("--diff", options.diff, "Show what has changed since this file was made");
  command.add_option("--diffcheck", options.checks, "What to compare: sw,ca,router,port,lid,nodedesc,link")
      ->type_name("KEYS")
      ->capture_default_str()
      ->needs(diff);
  file("--node-name-map", options.name_map, "Lines of <guid> \"<name>\" that rename nodes");
  command.add_option("-C,--Ca", options.scan.adapter, "Scan from this adapter");
  command.add_option("-P,--Port", options.scan.port, "Scan from this port")->check(CLI::Range(0, 255));
  command.add_option("-t,--timeout", options.scan.timeout_ms, "Milliseconds to wait for each answer");
  command.add_option("-y,--m_key", options.scan.management_key, "The subnet's management key");
  command.add_flag("--dot", options.dot, "Print a Graphviz picture")
      ->excludes(add_json(command, options.json));
  command.footer("Exit status: 0 if nothing differs, 1 if something does, 2 on trouble.");
  return command;
}

int run(int count, char** arguments) {
  CLI::App app("Why was I refused, is this host ready, and what changed in the fabric? See weft(1).", "weft");
  app.set_version_flag("--version", "weft " WEFT_TOOL_VERSION);
  app.require_subcommand(1);
  weft::info::Options info;
  bool doctor_json = false;
  weft::fabric::Options fabric;
  std::string peer_link;
  const CLI::App& info_command = add_info(app, info);
  const CLI::App& doctor_command = add_doctor(app, doctor_json);
  const CLI::App& fabric_command = add_fabric(app, fabric);
  // An empty group hides it from the help.
  app.add_subcommand(weft::doctor::kPeerCommand)->group("")->add_option("link", peer_link)->required();
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kTrouble;
  }
  if (info_command.parsed()) return weft::info::run(info);
  if (doctor_command.parsed()) return weft::doctor::run(doctor_json);
  if (fabric_command.parsed()) return weft::fabric::run(fabric);
  weft::doctor::run_peer(peer_link);
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return run(count, arguments);
  } catch (const std::exception& error) {
    weft::print_warning(error.what());
    return kTrouble;
  }
}
