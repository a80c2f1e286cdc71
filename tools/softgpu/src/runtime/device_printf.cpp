// The format of a message is that of ockl/src/services.cl in ROCm's device libraries: a word that
// chooses the stream, the format, then the arguments.  Strings come by value, padded to whole words.
#include "runtime/device_printf.h"
#include <cstdio>
#include <string>

namespace softgpu {
namespace {

// Reads a message from its start.  Past the end, it gives zeros and empty strings.
class Reader {
public:
  explicit Reader(const std::vector<u64> &words) : words_(words) {}

  u64 word() { return next_ < words_.size() ? words_[next_++] : 0; }

  std::string text() {
    if (next_ >= words_.size()) return "";
    auto *start = reinterpret_cast<const char *>(&words_[next_]);
    std::string result(start, strnlen(start, (words_.size() - next_) * 8));
    next_ += result.size() / 8 + 1;
    return result;
  }

private:
  const std::vector<u64> &words_;
  size_t next_ = 0;
};

// `spec` is one conversion, from its % to its letter.  Returns the number of characters printed.
int print_argument(FILE *out, const std::string &spec, Reader &message) {
  auto is = [&](const char *letters) { return strchr(letters, spec.back()); };
  if (is("%")) return fprintf(out, "%%");
  if (is("s")) return fprintf(out, spec.c_str(), message.text().c_str());
  u64 value = message.word();
  if (is("diouxXcp")) return fprintf(out, spec.c_str(), value);
  if (is("aAeEfFgG")) return fprintf(out, spec.c_str(), bit_cast<double>(value));
  return 0;
}

int print_message(Reader message) {
  FILE *out = message.word() & 1 ? stderr : stdout;
  std::string format = message.text();
  int printed = 0;
  flockfile(out);
  for (const char *c = format.c_str(); *c; ++c) {
    if (*c != '%') {
      fputc(*c, out);
      ++printed;
      continue;
    }
    std::string spec = "%";
    for (++c; *c && strchr("-+ #.*0123456789hlztj", *c); ++c)
      spec += *c == '*' ? std::to_string(i32(message.word())) : std::string(1, *c);
    if (!*c) break;
    printed += print_argument(out, spec + *c, message);
  }
  funlockfile(out);
  return printed;
}

} // namespace

void DevicePrintf::receive(u64 (&payload)[8]) {
  u64 descriptor = payload[0];
  bool first = bits(descriptor, 0, 1), last = bits(descriptor, 1, 1);
  u64 length = bits(descriptor, 5, 3), id = first ? ++last_id_ : descriptor >> 8;
  std::vector<u64> &words = unfinished_[id];
  words.insert(words.end(), payload + 1, payload + 1 + length);
  payload[0] = last ? print_message(Reader(words)) : id << 8;
  if (last) unfinished_.erase(id);
}

} // namespace softgpu
