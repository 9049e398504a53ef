#include "api/parts.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "support/surroundings.hpp"

namespace weft::test {
namespace {

std::map<std::string, Part::Body>& parts() {
  static std::map<std::string, Part::Body> by_name;
  return by_name;
}

}  // namespace

bool fork_children_can_connect() {
  const char* below = std::getenv(setting_variable("CORE").c_str());
  return link_name() != "core" || below == nullptr || !std::string_view(below).starts_with("verbs");
}

Part::Part(std::string name, Body body) : name_(std::move(name)), body_(body) { parts()[name_] = body_; }

Child Part::start() const { return fork_children_can_connect() ? Child(body_) : launch(""); }

Child Part::launch(const std::string& launcher) const {
  return Child(launcher + " '" + std::filesystem::read_symlink("/proc/self/exe").string() + "' --peer " +
               name_);
}

int Part::play(const std::string& name) {
  // Whatever a library prints must stay off the line.
  const Line line(STDIN_FILENO, dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return status_of([&] {
    if (!parts().contains(name)) fail("no part is named " + name);
    parts()[name](line);
  });
}

}  // namespace weft::test
