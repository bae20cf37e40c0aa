// Splits PTX into words, strings and single marks. A word keeps its dots, as in `ld.global.f32`.
#pragma once

#include <cstdint>
#include <string_view>

namespace tj::driver {

class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token; }
  std::string_view next();
  bool accept(std::string_view expected);
  void expect(std::string_view expected);

  bool atNumber() const;
  /// An integer, or the bits of a 0f or 0d literal.
  uint64_t number();

  /// Of the token that was last consumed.
  uint32_t line() const { return consumedLine; }

private:
  void advance();

  std::string_view rest, token;
  uint32_t tokenLine = 1, consumedLine = 1;
};

} // namespace tj::driver
