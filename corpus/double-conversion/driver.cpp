// Prints doubles in each format and parses them back, in phases of about equal time.
#include "common/inputs.h"
#include "double-conversion/double-conversion.h"
#include <cmath>
#include <string>
using namespace double_conversion;

constexpr int N = 2000;
static double everyday[N], extreme[N];
static std::string texts[N];

template <class Format>
static void print(const char *label, int repeats, const double *values, Format format) {
  char buffer[200];
  for (int round = 0; round < repeats; round++)
    for (int i = 0; i < N; i++) {
      StringBuilder builder(buffer, sizeof buffer);
      format(values[i], &builder);
      checksum_bytes(buffer, builder.position());
      if (round == 0)
        texts[i].assign(buffer, builder.position());
    }
  print_checksum(label);
}

// Parses what the last call of `print` wrote.
static void parse(const char *label, int repeats, bool single) {
  StringToDoubleConverter parser(StringToDoubleConverter::NO_FLAGS, 0, 0, "inf", "nan");
  int used;
  for (int round = 0; round < repeats; round++)
    for (auto &text : texts)
      checksum_double(single ? parser.StringToFloat(text.data(), text.size(), &used)
                             : parser.StringToDouble(text.data(), text.size(), &used));
  print_checksum(label);
}

int main() {
  auto &printer = DoubleToStringConverter::EcmaScriptConverter();
  for (int i = 0; i < N; i++) {
    everyday[i] = 1000 * random_unit() / 3;
    extreme[i] = std::ldexp(everyday[i], int(random_below(1800)) - 900);
  }
  print("shortest", 240, everyday, [&](double x, auto *out) { printer.ToShortest(x, out); });
  parse("parse shortest", 450, false);
  print("single", 400, everyday, [&](double x, auto *out) { printer.ToShortestSingle(x, out); });
  parse("parse single", 860, true);
  print("fixed", 590, everyday, [&](double x, auto *out) { printer.ToFixed(x, 12, out); });
  print("tiny fixed", 330, everyday,
        [&](double x, auto *out) { printer.ToFixed(x / 1e9, 20, out); });
  print("precision", 490, extreme, [&](double x, auto *out) { printer.ToPrecision(x, 9, out); });
  print("long", 18, extreme, [&](double x, auto *out) { printer.ToExponential(x, 40, out); });
  parse("parse long", 270, false);
}
