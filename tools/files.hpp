// Whole files, and the standard streams. Each function throws an Error that names the file.
#pragma once

#include <string>
#include <string_view>

namespace weft {

/// Works on pipes too. Refuses more than `limit` bytes.
std::string read_file(const std::string& path, std::size_t limit);

/// A reader sees the old contents or the new, even after a crash. Keeps permissions, and follows a symbolic
/// link.
void replace_file(const std::string& path, std::string_view contents);

void write_all(int descriptor, std::string_view bytes, std::string_view name);

void print(std::string_view output);
/// One line on standard error. Never throws for a failed write.
void print_warning(std::string_view message);

}  // namespace weft
