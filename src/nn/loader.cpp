// A batch is a function of its number, so the position is all that there is to save.
#include <future>
#include <limits>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/training.hpp>
#include <weft/random.hpp>
#include <weft/transforms.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

constexpr std::string_view here = "nn::Loader";

std::int64_t count_examples(const Tree& data) {
  if (data.empty()) fail<ValueError>(here, ": the data hold no array");
  const auto& [first_name, first] = *data.begin();
  for (const auto& [name, array] : data) {
    if (!array.has_value()) fail<ValueError>(here, ": ", std::quoted(name), " holds no array");
    if (array.ndim() == 0 || array.shape()[0] != first.shape()[0]) {
      fail<ShapeError>(here, ": ", std::quoted(name), " of shape ", array.shape(), " and ", std::quoted(first_name),
                       " of shape ", first.shape(), " need one first axis of examples");
    }
  }
  return first.shape()[0];
}

Loader::Fetch rows_of(const Tree& data) {
  return [data](const std::vector<std::int64_t>& indices) {
    Tree batch;
    for (const auto& [name, array] : data) {
      const bool is_narrow = array.shape()[0] <= std::numeric_limits<std::int32_t>::max();
      batch[name] = take(array,
                         is_narrow ? asarray(std::vector<std::int32_t>(indices.begin(), indices.end()), array.device())
                                   : asarray(indices, array.device()),
                         0);
    }
    return batch;
  };
}

}  // namespace

struct Loader::State {
  std::int64_t examples;
  Fetch fetch;
  LoaderOptions options;
  std::int64_t batches = 0, given = 0;
  // Only `make` uses these two.
  std::int64_t ordered_epoch = -1;
  std::vector<std::int64_t> order = {};
  /// Batch `given`. It is last, so that it is waited for before the rest goes.
  std::future<Tree> ahead = {};

  Tree make(std::int64_t number) {
    const std::int64_t epoch = number / batches, own = examples / options.shards;
    if (options.shuffle && ordered_epoch != epoch) {
      // The high half of the number of the draw is the epoch.
      const auto word = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
      const std::vector key{0U, word(static_cast<std::uint64_t>(epoch)), word(options.seed), word(options.seed >> 32)};
      order = Rng::from_key(asarray(key, cpu())).permutation(examples, i64, cpu()).to_vector<std::int64_t>();
      ordered_epoch = epoch;
    }
    std::vector<std::int64_t> indices;
    const std::int64_t first = number % batches * options.batch_size;
    for (std::int64_t i = first; i < std::min(first + options.batch_size, own); ++i) {
      const std::int64_t place = i * options.shards + options.shard;
      indices.push_back(options.shuffle ? order[static_cast<std::size_t>(place)] : place);
    }
    const DeviceScope scope(options.device);
    Tree batch = fetch(indices).to(options.device);
    for (const auto& [name, array] : batch) array.eval();
    return batch;
  }
};

Loader::Loader(const Tree& data, const LoaderOptions& options) : Loader(count_examples(data), rows_of(data), options) {}

Loader::Loader(std::int64_t examples, Fetch fetch, const LoaderOptions& options)
    : state_(std::make_unique<State>(State{examples, std::move(fetch), options})) {
  if (!state_->fetch) fail<ValueError>(here, ": the function that fetches is empty");
  check_size(here, "the number of examples", examples);
  check_size(here, "the batch size", options.batch_size);
  check_size(here, "the number of shards", options.shards);
  if (options.shard < 0 || options.shard >= options.shards)
    fail<ValueError>(here, ": there is no shard ", options.shard, " among ", options.shards);
  const std::int64_t own = examples / options.shards;
  state_->batches = (own + (options.drop_last ? 0 : options.batch_size - 1)) / options.batch_size;
  if (state_->batches == 0) fail<ValueError>(here, ": ", own, " examples do not make a batch of ", options.batch_size);
}

Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

Loader::State& Loader::opened() const {
  if (!state_) fail<ValueError>(here, ": it holds nothing: it was moved from");
  return *state_;
}

std::int64_t Loader::size() const { return opened().batches; }
std::int64_t Loader::epoch() const { return opened().given / size(); }

Tree Loader::next() {
  State& state = opened();
  if (weft::detail::current_capture() != 0)
    fail<ValueError>(here, ": next cannot be replayed; call it outside the compiled function, and pass the batch in");
  Tree batch = state.ahead.valid() ? state.ahead.get() : state.make(state.given);
  ++state.given;
  if (state.options.fetch_ahead)
    state.ahead = std::async(std::launch::async, [&state, number = state.given] { return state.make(number); });
  return batch;
}

Tree Loader::state() const {
  return {{"batches", asarray(std::vector{opened().given}, Shape(), opened().options.device)}};
}

void Loader::restore(const Tree& state) {
  const auto given = saved_number(here, state, "batches", i64).item<std::int64_t>();
  check_range(here, "the number of batches", static_cast<double>(given), 0, 0x1p62);
  opened().ahead = {};
  opened().given = given;
}

Loader::Iterator& Loader::Iterator::operator++() {
  if (loader_->opened().given % loader_->size() == 0) {
    loader_ = nullptr;
  } else {
    batch_ = loader_->next();
  }
  return *this;
}

}  // namespace weft::nn
