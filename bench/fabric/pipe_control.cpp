#include "fabric/pipe_control.hpp"

#include <poll.h>
#include <unistd.h>

#include "worker/buffer.hpp"
#include "worker/protocol.hpp"

namespace weft::bench {

// In turn, or two long messages would each wait for room in a pipe.
std::string PipeControl::exchange(const std::string& bytes, const std::function<void()>& progress) {
  if (leads_) send(bytes);
  std::string received = receive(progress);
  if (!leads_) send(bytes);
  return received;
}

void PipeControl::send(const std::string& bytes) const {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  write_all(output_, std::string(reinterpret_cast<const char*>(&size), sizeof size) + bytes);
}

std::string PipeControl::receive(const std::function<void()>& progress) const {
  constexpr std::uint32_t kLongest = 16 << 20;
  pollfd input{input_, POLLIN};
  while (progress && poll(&input, 1, 0) <= 0) {
    progress();
    relax();
  }
  std::uint32_t size = 0;
  read_exactly(&size, sizeof size);
  require(size <= kLongest, "the launcher writes to standard output");
  std::string bytes(size, '\0');
  read_exactly(bytes.data(), size);
  return bytes;
}

void PipeControl::read_exactly(void* data, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const long count =
        check_errno(read(input_, static_cast<char*>(data) + done, size - done), "read from a pipe");
    require(count != 0, "the other process ended");
    done += count;
  }
}

}  // namespace weft::bench
