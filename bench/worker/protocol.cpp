#include "worker/protocol.hpp"

#include <unistd.h>

#include <iomanip>
#include <sstream>
#include <string_view>
#include <system_error>

namespace weft::bench {
namespace {
constexpr std::string_view kMarker = "@weft-bench ";
}

std::string Order::to_line() const {
  std::ostringstream line;
  line << case_name << ' ' << std::quoted(provider) << ' ' << cpus[0] << ' ' << cpus[1] << ' ' << yield << ' '
       << batches << ' ' << batch_milliseconds << ' ' << far_nanoseconds << ' ' << limit_seconds << '\n';
  return line.str();
}

Order Order::from_line(const std::string& line) {
  std::istringstream words(line);
  Order order;
  words >> order.case_name >> std::quoted(order.provider) >> order.cpus[0] >> order.cpus[1] >> order.yield >>
      order.batches >> order.batch_milliseconds >> order.far_nanoseconds >> order.limit_seconds;
  if (!words) throw std::runtime_error("not an order: " + line);
  return order;
}

void Report::send() const {
  write_all(STDERR_FILENO, std::string(kMarker) + static_cast<char>(type) + text + '\n');
}

std::optional<Report> Report::from_line(const std::string& line) {
  const std::size_t marker = line.find(kMarker);
  const std::size_t start = marker + kMarker.size();
  if (marker == std::string::npos || start == line.size()) return std::nullopt;
  return Report{static_cast<Type>(line[start]), line.substr(start + 1)};
}

long check_errno(long result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

void write_all(int descriptor, const std::string& bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    done += check_errno(write(descriptor, bytes.data() + done, bytes.size() - done), "write to a pipe");
  }
}

}  // namespace weft::bench
