// Small fabrics, and ways to edit them as a person would.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fabric/formats.hpp"
#include "fabric/snapshot.hpp"
#include "files.hpp"

namespace weft::fabric {

inline std::string sample(const std::string& name) {
  return read_file(WEFT_TOOL_DATA "/" + name, kMaxFileBytes);
}

inline Fabric load(const std::string& contents) { return read_text("file", decode_text("file", contents)); }

inline std::string snapshot_of(const std::string& contents) { return write_snapshot(load(contents), {}); }

/// Replaces every `from`, of which there must be one.
inline std::string edited(std::string contents, std::string_view from, std::string_view to) {
  std::size_t at = contents.find(from);
  if (at == std::string::npos) throw std::logic_error("nothing to edit: " + std::string(from));
  for (; at != std::string::npos; at = contents.find(from, at + to.size()))
    contents.replace(at, from.size(), to);
  return contents;
}

/// Removes the paragraph that starts with `start`.
inline std::string without_record(std::string contents, std::string_view start) {
  const std::size_t at = contents.find(start);
  return contents.erase(at, contents.find("\n\n", at) - at);
}

/// What `action` throws, or else "no error".
template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace weft::fabric
