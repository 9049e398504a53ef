// The command line.
#include <CLI/CLI.hpp>

#include "fabric/command.hpp"
#include "files.hpp"

namespace {

constexpr int kTrouble = 2;

CLI::Option* add_json(CLI::App& command, bool& json) {
  return command.add_flag("--json", json, "Print JSON");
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
  weft::fabric::Options fabric;
  add_fabric(app, fabric);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kTrouble;
  }
  return weft::fabric::run(fabric);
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
