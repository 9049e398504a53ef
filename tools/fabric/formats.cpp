#include "fabric/formats.hpp"

#include <iconv.h>

#include <algorithm>
#include <bitset>
#include <cctype>
#include <memory>

#include "base/text.hpp"
#include "fabric/scanner.hpp"
#include "fabric/snapshot.hpp"
#include "fabric/topology.hpp"

namespace weft::fabric {
namespace {

/// Version 1 of the binary cache: a header, the nodes, each followed by the keys of its ports, and the ports.
namespace cache {
constexpr std::string_view kMagic = "\x2b\x83\xe7\x8f";
constexpr std::size_t kHeaderBytes = 28, kVersionAt = 4, kNodeCountAt = 8, kPortCountAt = 12;
constexpr std::size_t kNodeBytes = 207, kNodePortsAt = 77, kNodeKeysAt = 206;
constexpr std::size_t kKeyBytes = 9, kKeyPortAt = 8;
constexpr std::size_t kPortBytes = 95;
}  // namespace cache

std::size_t little_endian(std::string_view bytes, std::size_t at, std::size_t length) {
  std::size_t value = 0;
  while (length-- > 0) value = value << 8 | static_cast<unsigned char>(bytes[at + length]);
  return value;
}

std::string from_utf16(std::string_view source, std::string bytes) {
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(opened) == -1) throw_errno(text("{}: converting from UTF-16", source));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string result(bytes.size() / 2 * 3, '\0');
  char *in = bytes.data(), *out = result.data();
  std::size_t in_left = bytes.size(), out_left = result.size();
  iconv(opened, &in, &in_left, &out, &out_left);
  result.resize(result.size() - out_left);
  if (in_left != 0)
    malformed(source, 1 + static_cast<std::uint32_t>(std::count(result.begin(), result.end(), '\n')),
              "the UTF-16 text is invalid or cut off");
  return result;
}

/// Removes what a terminal would not show: "ESC [ parameters letter".
void strip_colours(std::string& contents) {
  std::size_t kept = contents.find("\x1b[");
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < contents.size(); ++at) {
    const std::size_t end = contents.compare(at, 2, "\x1b[") == 0
                                ? contents.find_first_not_of("0123456789;?", at + 2)
                                : std::string::npos;
    if (end != std::string::npos && std::isalpha(static_cast<unsigned char>(contents[end])) != 0)
      at = end;
    else
      contents[kept++] = contents[at];
  }
  contents.resize(kept);
}

}  // namespace

std::string decode_text(std::string_view source, std::string bytes) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(source, std::move(bytes));
  if (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
  if (bytes.find('\n') == std::string::npos) std::replace(bytes.begin(), bytes.end(), '\r', '\n');
  strip_colours(bytes);
  return bytes;
}

Fabric read_text(std::string_view source, std::string_view contents) {
  for (Scanner line(source, contents); line.next_line() && !is_topology_data(line);)
    if (line.take(kSnapshotMagic)) return read_snapshot(source, contents);
  return read_topology(source, contents);
}

bool is_binary_cache(std::string_view bytes) noexcept { return bytes.starts_with(cache::kMagic); }

void check_binary_cache(std::string_view source, std::string_view bytes) {
  const auto reject = [&](std::string_view cause) {
    malformed(source, 0, text("the binary cache {}", cause));
  };
  std::size_t offset = 0;
  const auto take = [&](std::size_t length) {
    if (bytes.size() - offset < length) reject(text("is cut off at byte {}", bytes.size()));
    return bytes.substr(std::exchange(offset, offset + length), length);
  };

  const std::string_view header = take(cache::kHeaderBytes);
  const std::size_t version = little_endian(header, cache::kVersionAt, 4);
  const std::size_t nodes = little_endian(header, cache::kNodeCountAt, 4);
  const std::size_t ports = little_endian(header, cache::kPortCountAt, 4);
  if (version != 1) reject(text("has version {}, and only version 1 is known", version));
  // The counts are written last.
  if (nodes == 0) reject("counts no nodes: was its writer interrupted?");
  if (nodes > kMaxNodes) reject(text("has more than {} nodes, which is the limit", kMaxNodes));

  std::size_t keys = 0;
  for (std::size_t index = 0; index < nodes; ++index) {
    const std::string_view node = take(cache::kNodeBytes);
    std::bitset<256> seen;
    for (std::size_t left = little_endian(node, cache::kNodeKeysAt, 1); left > 0; --left, ++keys) {
      const std::size_t number = little_endian(take(cache::kKeyBytes), cache::kKeyPortAt, 1);
      if (number > little_endian(node, cache::kNodePortsAt, 1) || seen.test(number))
        reject(text("has a wrong port number at byte {}", offset - 1));
      seen.set(number);
    }
  }
  take(ports * cache::kPortBytes);
  if (offset != bytes.size()) reject(text("should end at byte {}", offset));
  if (keys != ports)
    reject(text("names {} ports but holds {}: did ports time out while it was made?", keys, ports));
}

}  // namespace weft::fabric
