#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>

#include "base/text.hpp"

namespace weft {
namespace {

std::int64_t number(const char* name, std::int64_t otherwise, std::int64_t most) {
  const std::string text = environment(name);
  if (text.empty()) return otherwise;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0 || value > most) {
    fail<ValueError>(name, " is ", quote(text), ", but must be a whole number from 0 to ", most);
  }
  return value;
}

void read_dump(Settings& out) {
  std::istringstream words(environment("WEFT_DUMP"));
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "ir") {
      out.dump_ir = true;
    } else if (word == "lowered") {
      out.dump_lowered = true;
    } else if (word == "source" || word == "1") {
      out.dump_source = true;
    } else if (word == "asm" || word == "assembly") {
      out.dump_assembly = true;
    } else if (word != "0") {
      fail<ValueError>("WEFT_DUMP holds ", quote(word), ", but takes ir, lowered, source and asm, joined by commas");
    }
  }
}

std::uint32_t disabled_features() {
  constexpr auto names = std::to_array<std::string_view>(
      {"matrix-tiles", "large-local-memory", "f64-atomics", "rsqrt", "opencl-subgroups", "single-pass-scans",
       "counted-sorts", "recurrence-bands", "half-results", "cublaslt", "fft-axes", "rocfft", "overlap"});
  static_assert(names.size() == static_cast<std::size_t>(Feature::count));
  std::uint32_t bits = 0;
  std::istringstream words(environment("WEFT_DISABLE"));
  for (std::string part; std::getline(words, part, ',');) {
    std::istringstream spaced(part);
    for (std::string word; spaced >> word;) {
      const auto* const found = std::ranges::find(names, word);
      if (found == names.end() && word != "all") {
        std::string known;
        for (const std::string_view name : names) known += cat(name, ", ");
        fail<ValueError>("WEFT_DISABLE holds ", quote(word), ", but takes ", known, "and all, joined by commas");
      }
      bits |= word == "all" ? ~0U : 1U << (found - names.begin());
    }
  }
  return bits;
}

std::string cache_folder() {
  if (std::string chosen = environment("WEFT_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string shared = environment("XDG_CACHE_HOME"); !shared.empty()) return shared + "/weft";
  const std::string home = environment("HOME");
  return home.empty() ? home : home + "/.cache/weft";
}

}  // namespace

Settings read_settings() {
  Settings out;
  out.device = environment("WEFT_DEVICE");
  out.threads = static_cast<int>(number("WEFT_THREADS", 0, 4096));
  out.check = number("WEFT_CHECK", 0, 1) != 0;
  out.profile = static_cast<int>(number("WEFT_PROFILE", 0, 2));
  out.tf32 = number("WEFT_TF32", 0, 1) != 0;
  read_dump(out);
  out.cache_folder = cache_folder();
  out.cache_bytes = number("WEFT_CACHE_BYTES", out.cache_bytes, std::numeric_limits<std::int64_t>::max());
  const std::int64_t kernels = number("WEFT_CACHE_KERNELS", static_cast<std::int64_t>(out.cache_kernels), 1 << 30);
  out.cache_kernels = static_cast<std::size_t>(std::max<std::int64_t>(kernels, 1));
  out.retrace = number("WEFT_RETRACE", 0, 1) != 0;
  out.cpu_model = environment("WEFT_CPU");
  out.disabled = disabled_features();
  return out;
}

const Settings& settings() {
  // Never destroyed: arrays may be used while other statics are.
  static const Settings* const once = new Settings(read_settings());
  return *once;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Weft never changes the environment
  return value != nullptr ? value : "";
}

}  // namespace weft
