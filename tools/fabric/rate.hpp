// A link's width and speed. They are kept as words, so that values newer than this program survive.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace weft::fabric {

class Rate {
 public:
  /// ibnetdiscover's cache omits the vendor attribute that tells FDR10 from QDR.
  static constexpr std::string_view kQdrOrFdr10 = "QDR?";

  /// Reads "4xEDR", in any case. "??" is an unknown width and "???" an unknown speed.
  static std::optional<Rate> parse(std::string_view word);
  /// From PortInfo's codes. A code without a name is kept: "W32x", "BASE8", "EXT64". `fdr10` is empty where
  /// the source does not say.
  static Rate from_codes(unsigned width, unsigned speed, unsigned extended_speed, std::optional<bool> fdr10);

  [[nodiscard]] bool empty() const noexcept { return width().empty() && speed().empty(); }
  [[nodiscard]] std::string word() const;
  /// Whether the two are known to differ.
  [[nodiscard]] bool differs(const Rate& other) const noexcept;
  /// In Gb/s, or zero if the width or the speed is not known by name.
  [[nodiscard]] double gigabits() const noexcept;

  /// Each is empty if unknown. The width lacks its "x".
  [[nodiscard]] std::string_view width() const noexcept { return width_.data(); }
  [[nodiscard]] std::string_view speed() const noexcept { return speed_.data(); }

 private:
  std::array<char, 6> width_{};
  std::array<char, 10> speed_{};
};

}  // namespace weft::fabric
