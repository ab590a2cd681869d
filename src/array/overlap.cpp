// Counting one region up from its first byte and the other down from its last, they meet if and only if
// sum(step[k] * n[k]) = distance has a solution with 0 <= n[k] <= most[k]. That is searched for, largest step first.
#include "array/overlap.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace weft::array {
namespace {

__extension__ using Wide = __int128;

struct Term {
  std::int64_t step;
  std::int64_t most;
  std::int64_t rest_reach = 0;    // what the later terms can add up to
  std::int64_t rest_divisor = 0;  // and what divides all their sums
};

/// The x with a * x = 1 modulo m, for coprime a and m.
std::int64_t modular_inverse(std::int64_t a, std::int64_t m) {
  std::int64_t x = 0, next_x = 1;
  for (std::int64_t r = m, next_r = a % m; next_r != 0;) {
    const std::int64_t quotient = r / next_r;
    x = std::exchange(next_x, x - quotient * next_x);
    r = std::exchange(next_r, r - quotient * next_r);
  }
  return (x % m + m) % m;
}

class Search {
 public:
  explicit Search(std::int64_t budget) : budget_(budget) {}

  void add(const Layout& layout, std::int64_t item_bytes) {
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      const std::int64_t step = std::abs(layout.strides[axis]) * item_bytes;
      if (step == 0 || layout.shape[axis] == 1) continue;
      Term* const same = std::ranges::find(terms_, step, &Term::step);
      if (same == terms_.end()) {
        terms_.push_back({step, layout.shape[axis] - 1});
      } else {
        same->most += layout.shape[axis] - 1;
      }
    }
  }

  void prepare() {
    std::ranges::sort(terms_, std::greater(), &Term::step);
    for (std::size_t k = terms_.size(); k-- > 1;) {
      terms_[k - 1].rest_reach = terms_[k].rest_reach + terms_[k].step * terms_[k].most;
      terms_[k - 1].rest_divisor = std::gcd(terms_[k].rest_divisor, terms_[k].step);
    }
  }

  bool reaches(std::int64_t distance, std::size_t k = 0) {
    if (k == terms_.size() || distance < 0) return distance == 0;
    const Term& term = terms_[k];
    const std::int64_t divisor = std::gcd(term.step, term.rest_divisor);
    if (distance % divisor != 0) return false;
    if (term.rest_divisor == 0) return distance / term.step <= term.most;
    // Only one n in each `period` leaves a multiple of the later terms' divisor.
    const std::int64_t period = term.rest_divisor / divisor;
    const auto phase =
        static_cast<std::int64_t>(Wide{distance / divisor} * modular_inverse(term.step / divisor, period) % period);
    const std::int64_t least = ceil_div(std::max<std::int64_t>(distance - term.rest_reach, 0), term.step);
    const std::int64_t most = std::min(term.most, distance / term.step);
    for (std::int64_t n = least + ((phase - least) % period + period) % period; n <= most; n += period) {
      if (--budget_ < 0 || reaches(distance - n * term.step, k + 1)) return true;
    }
    return false;
  }

 private:
  SmallVector<Term, 8> terms_;
  std::int64_t budget_;
};

bool search(const Region& a, const Region& b, std::int64_t budget) {
  if (a.layout.size() == 0 || b.layout.size() == 0) return false;
  const auto first_byte = [](const Region& r) { return r.base + r.layout.lowest() * r.item_bytes; };
  const auto last_byte = [](const Region& r) { return r.base + (r.layout.highest() + 1) * r.item_bytes - 1; };
  if (last_byte(a) < first_byte(b) || last_byte(b) < first_byte(a)) return false;
  Search search(budget);
  search.add(a.layout, a.item_bytes);
  search.add(b.layout, b.item_bytes);
  search.prepare();
  // The places within the two elements are tried in turn: as a term of step 1 they would defeat the divisor's pruning.
  for (std::int64_t within = 0; within <= a.item_bytes + b.item_bytes - 2; ++within) {
    if (search.reaches(last_byte(b) - first_byte(a) - within)) return true;
  }
  return false;
}

}  // namespace

bool overlaps(const Region& a, const Region& b) { return search(a, b, std::numeric_limits<std::int64_t>::max()); }

bool may_overlap(const Region& a, const Region& b) { return search(a, b, 1000); }

}  // namespace weft::array
