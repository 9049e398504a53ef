// Starts two processes that exchange messages over one link, and reports how that ended.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <sstream>

#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/child.hpp"
#include "files.hpp"

namespace weft::doctor {
namespace {

constexpr unsigned kDeadlineSeconds = 30;

/// Not a Descriptor, because a fork child closes those.
class Inherited {
 public:
  Inherited(int descriptor, const char* action) : descriptor_(descriptor) {
    if (descriptor < 0) throw_errno(action);
  }
  Inherited(const Inherited&) = delete;
  ~Inherited() { close(descriptor_); }
  [[nodiscard]] int get() const noexcept { return descriptor_; }

 private:
  int descriptor_;
};

class Peer {
 public:
  /// Takes the socket, so that the other peer sees this one end.
  Peer(const char* link, int socket)
      : output_(memfd_create("output", MFD_CLOEXEC), "memfd_create"),
        child_([&] { return become_peer(link, socket); }) {
    close(socket);
  }

  /// Why it failed, or nothing.
  std::string finish() {
    const int status = child_.wait();
    if (status == 0) return {};
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
      return text("no result in {} seconds", kDeadlineSeconds);
    std::string causes;
    std::istringstream said(read_file(text("/proc/self/fd/{}", output_.get()), std::size_t{1} << 30));
    for (std::string line; std::getline(said, line);) {
      // libfabric's own lines are about other providers. Ours lose the log's prefix.
      if (line.find("::core:core:") != std::string::npos || line.find(":fi_getinfo_(") != std::string::npos)
        continue;
      constexpr std::string_view kPrefixEnd = "<warn> ";
      if (const std::size_t at = line.find(kPrefixEnd); at != std::string::npos)
        line.erase(0, at + kPrefixEnd.size());
      causes += line + "; ";
    }
    return causes +
           (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : text("exit status {}", WEXITSTATUS(status)));
  }

 private:
  int become_peer(const char* link, int socket) const {
    dup2(socket, STDIN_FILENO);
    dup2(output_.get(), STDOUT_FILENO);
    dup2(output_.get(), STDERR_FILENO);
    alarm(kDeadlineSeconds);
    execl("/proc/self/exe", "weft", kPeerCommand, link, nullptr);
    return EXIT_FAILURE;
  }

  Inherited output_;
  Child child_;
};

}  // namespace

void check_transfer(Findings& findings, const LinkStatus& link) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) throw_errno("socketpair");
  Peer first(link.type->name, sockets[0]), second(link.type->name, sockets[1]);
  const std::string one = first.finish(), other = second.finish();

  const std::string subject = text("transfer over {}", link.type->name);
  if (one.empty() && other.empty())
    return findings.push_back(
        {Verdict::ok, subject, "two processes exchanged small and large messages intact"});
  findings.push_back({link.chosen ? Verdict::failure : Verdict::warning, subject,
                      one == other || other.empty() ? one
                      : one.empty()                 ? other
                                                    : text("{}; and the other process: {}", one, other),
                      text("remove that cause, or leave {} out of FI_WEFT_LINKS", link.type->name)});
}

}  // namespace weft::doctor
