#include "test/cuda/driver/ptx/Lexer.h"

#include "test/cuda/driver/ptx/Statement.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tj::driver {
namespace {

bool isInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%' || c == '.';
}

} // namespace

void Lexer::advance() {
  consumedLine = tokenLine;
  auto through = [&](std::string_view end, size_t from) {
    size_t found = rest.find(end, from);
    return found == std::string_view::npos ? rest.size() : found + end.size();
  };
  while (!rest.empty()) {
    size_t blank = rest.starts_with("//")   ? through("\n", 2)
                   : rest.starts_with("/*") ? through("*/", 2)
                                            : std::isspace(static_cast<unsigned char>(rest[0])) != 0;
    if (blank == 0)
      break;
    tokenLine += std::ranges::count(rest.substr(0, blank), '\n');
    rest.remove_prefix(blank);
  }
  size_t length = 0;
  while (length < rest.size() && (isInWord(rest[length]) || rest.substr(length).starts_with("::")))
    length += rest[length] == ':' ? 2 : 1;
  token = rest.substr(0, rest.starts_with('"') ? through("\"", 1) : std::max<size_t>(length, 1));
  rest.remove_prefix(token.size());
}

std::string_view Lexer::next() {
  if (token.empty())
    reject("the text ends too soon");
  std::string_view consumed = token;
  advance();
  return consumed;
}

bool Lexer::accept(std::string_view expected) {
  if (token != expected)
    return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view expected) {
  if (std::string_view found = next(); found != expected)
    reject("expected `", expected, "`, not `", found, "`");
}

bool Lexer::atNumber() const { return token == "-" || (!token.empty() && token[0] >= '0' && token[0] <= '9'); }

uint64_t Lexer::number() {
  bool negative = accept("-");
  std::string_view word = next(), digits = word;
  int base = word.starts_with('0') ? 8 : 10;
  if (base == 8 && word.size() > 2 &&
      std::string_view(negative ? "xX" : "xXfFdD").find(word[1]) != std::string_view::npos) {
    base = 16;
    digits.remove_prefix(2);
  }
  if (digits.ends_with('U'))
    digits.remove_suffix(1);
  uint64_t value = 0;
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end())
    reject("`", word, "` is not an integer or a float in hexadecimal");
  return negative ? -value : value;
}

} // namespace tj::driver
