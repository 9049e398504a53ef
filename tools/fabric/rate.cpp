#include "fabric/rate.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace weft::fabric {
namespace {

struct Named {
  unsigned code;
  std::string_view name;
  /// Lanes for a width, and Gb/s of data on each lane for a speed.
  double factor;
};

constexpr std::array<Named, 5> kWidths{{{1, "1", 1}, {2, "4", 4}, {4, "8", 8}, {8, "12", 12}, {16, "2", 2}}};
constexpr std::array<Named, 3> kBaseSpeeds{{{1, "SDR", 2}, {2, "DDR", 4}, {4, "QDR", 8}}};
constexpr std::array<Named, 5> kExtendedSpeeds{
    {{1, "FDR", 13.6}, {2, "EDR", 25}, {4, "HDR", 50}, {8, "NDR", 100}, {32, "XDR", 200}}};
constexpr std::array<Named, 2> kVendorSpeeds{{{0, "FDR10", 10}, {0, Rate::kQdrOrFdr10, 8}}};
constexpr unsigned kQdr = 4;

std::string name_of(std::span<const Named> table, unsigned code, std::string_view raw_prefix) {
  for (const Named& entry : table)
    if (entry.code == code) return std::string(entry.name);
  return text("{}{}", raw_prefix, code);
}

double factor_of(std::span<const Named> table, std::string_view name) {
  for (const Named& entry : table)
    if (entry.name == name) return entry.factor;
  return 0;
}

double lanes(std::string_view width) { return factor_of(kWidths, width); }

double lane_speed(std::string_view speed) {
  return factor_of(kBaseSpeeds, speed) + factor_of(kExtendedSpeeds, speed) + factor_of(kVendorSpeeds, speed);
}

bool is_code(std::string_view word) {
  return word.starts_with('W') || word.starts_with("BASE") || word.starts_with("EXT");
}

bool words_differ(std::string_view one, std::string_view other, double (*factor)(std::string_view)) {
  if (one == other || one.empty() || other.empty()) return false;
  // A name from a newer ibnetdiscover may be what our raw code stands for.
  return factor(one) != 0 || factor(other) != 0 || is_code(one) == is_code(other);
}

template <std::size_t kSize>
bool store_upper_case(std::string_view word, std::array<char, kSize>& place) {
  if (word.empty() || word.size() >= kSize) return false;
  for (std::size_t index = 0; index < word.size(); ++index) {
    const char letter = word[index] >= 'a' && word[index] <= 'z' ? word[index] - 'a' + 'A' : word[index];
    if ((letter < 'A' || letter > 'Z') && (letter < '0' || letter > '9') && letter != '?') return false;
    place[index] = letter;
  }
  return true;
}

}  // namespace

std::optional<Rate> Rate::parse(std::string_view word) {
  Rate rate;
  if (word.starts_with("??")) {
    word.remove_prefix(2);
  } else {
    const std::size_t first = word.starts_with('W') || word.starts_with('w') ? 1 : 0;
    std::size_t end = first;
    while (end < word.size() && word[end] >= '0' && word[end] <= '9') ++end;
    if (end == first || end == word.size() || (word[end] != 'x' && word[end] != 'X')) return std::nullopt;
    if (!store_upper_case(word.substr(0, end), rate.width_)) return std::nullopt;
    word.remove_prefix(end + 1);
  }
  if (word != "???" && !store_upper_case(word, rate.speed_)) return std::nullopt;
  return rate;
}

Rate Rate::from_codes(unsigned width, unsigned speed, unsigned extended_speed, std::optional<bool> fdr10) {
  Rate rate;
  if (width != 0) store_upper_case(name_of(kWidths, width, "W"), rate.width_);
  if (extended_speed != 0)
    store_upper_case(name_of(kExtendedSpeeds, extended_speed, "EXT"), rate.speed_);
  else if (speed == kQdr && fdr10 != false)
    store_upper_case(fdr10 ? "FDR10" : kQdrOrFdr10, rate.speed_);
  else if (speed != 0)
    store_upper_case(name_of(kBaseSpeeds, speed, "BASE"), rate.speed_);
  return rate;
}

std::string Rate::word() const {
  std::string result(width());
  return result.append(result.empty() ? "??" : "x").append(speed().empty() ? "???" : speed());
}

bool Rate::differs(const Rate& other) const noexcept {
  const auto covers = [](std::string_view loose, std::string_view exact) {
    return loose == kQdrOrFdr10 && (exact == "QDR" || exact == "FDR10");
  };
  if (words_differ(width(), other.width(), lanes)) return true;
  return words_differ(speed(), other.speed(), lane_speed) && !covers(speed(), other.speed()) &&
         !covers(other.speed(), speed());
}

double Rate::gigabits() const noexcept { return lanes(width()) * lane_speed(speed()); }

}  // namespace weft::fabric
