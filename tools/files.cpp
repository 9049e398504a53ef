#include "files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace weft {

std::string read_file(const std::string& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  const auto check_size = [&](std::size_t size) {
    if (size > limit) refuse(EFBIG, "{}: larger than {} bytes, which is the limit", path, limit);
  };
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw_errno(path);
  check_size(static_cast<std::size_t>(status.st_size));

  std::string contents;
  contents.reserve(static_cast<std::size_t>(status.st_size));
  std::string chunk(std::size_t{1} << 16, '\0');
  while (const ssize_t count = read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw_errno(path);
    check_size(contents.size() + static_cast<std::size_t>(count));
    contents.append(chunk, 0, static_cast<std::size_t>(count));
  }
  return contents;
}

void replace_file(const std::string& path, std::string_view contents) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) refuse(EINVAL, "{}: not a regular file", path);
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), free);
  const std::string target = resolved ? resolved.get() : path;

  const std::string draft = text("{}.{:x}.tmp", target, random_id());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), path);
  std::unique_ptr<const char, int (*)(const char*)> unfinished(draft.c_str(), unlink);
  if (exists && fchmod(file.get(), status.st_mode & ACCESSPERMS) != 0) throw_errno(path);
  write_all(file.get(), contents, path);
  if (fsync(file.get()) != 0 || rename(draft.c_str(), target.c_str()) != 0) throw_errno(path);
  static_cast<void>(unfinished.release());
}

void write_all(int descriptor, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0) throw_errno(name);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void print(std::string_view output) { write_all(STDOUT_FILENO, output, "standard output"); }

void print_warning(std::string_view message) {
  std::fprintf(stderr, "weft: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace weft
