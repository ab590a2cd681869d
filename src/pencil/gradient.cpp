// The ranks' programs together are one function, of which each rank's loss is an equal part. Each collective call's
// derivative is its adjoint, which is collective too. All ranks must make those calls in one order, even where a rank
// has no use for a result, so each call takes a token from the one before, and the last token is among the outputs.
#include "pencil/gradient.hpp"

#include <algorithm>
#include <cmath>
#include <weft/pencil.hpp>

#include "pencil/team.hpp"

namespace weft::pencil {
namespace {

using Arrays = std::vector<Array>;

struct Loss {
  Array token;
  /// Set during its own backward pass. Any other would not share the seed among the ranks.
  std::shared_ptr<bool> is_going_back = std::make_shared<bool>(false);
};

thread_local Loss* running = nullptr;

class Within {
 public:
  explicit Within(Loss* loss) : outer_(std::exchange(running, loss)) {}
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() { running = outer_; }

 private:
  Loss* outer_;
};

/// Collective. Runs `work`, which makes collective calls. A rank that fails between them meets the others in their
/// next one, and all throw.
template <class Work>
void among_collectives(const Team& team, const std::string& stage, const Work& work) {
  Trouble trouble;
  trouble.attempt(work);
  try {
    if (trouble.error()) std::rethrow_exception(trouble.error());
  } catch (const std::exception& error) {
    if (team.has_thrown(error)) throw;
  } catch (...) {  // NOLINT(bugprone-empty-catch): the ranks agree on it below
  }
  team.agree(trouble, "the end of value_and_grad's " + stage);
}

void check_loss(const Array& value) {
  if (value.size() != 1)
    refuse<ShapeError>("value_and_grad: the loss must have one element, not shape ", value.shape());
  if (value.dtype() < f16 || value.dtype() > f64)
    refuse<TypeError>("value_and_grad: the loss must be of a real floating type, not ", value.dtype());
}

/// Collective. Unlike devices may round it differently.
void check_same_everywhere(const Team& team, double value) {
  std::vector<double> values(team.size());
  MPI_Allgather(&value, 1, MPI_DOUBLE, values.data(), 1, MPI_DOUBLE, team.communicator());
  for (int rank = 1; rank < team.size(); ++rank) {
    if (!(std::abs(values[rank] - values[0]) > 1e-4 * (std::abs(values[0]) + std::abs(values[rank])))) continue;
    refuse<ValueError>("value_and_grad: the loss is ", values[0], " on rank 0 and ", values[rank], " on rank ", rank,
                       "; make it the sum or the mean of a PencilArray");
  }
}

}  // namespace

bool is_differentiating() { return running != nullptr && weft::detail::current_capture() == 0; }

Array linear_collective(const Array& local, const BlockFunction& forward, BlockFunction transposed) {
  Loss& loss = *running;
  const Within suspended(nullptr);
  const auto backward = [transposed = std::move(transposed), allowed = loss.is_going_back](
                            const Arrays& in, const Arrays& out, const Arrays& cotangents) {
    if (!*allowed)
      refuse<ValueError>("value_and_grad: no other derivative can pass between ranks, around it or within it");
    const Array gradient = transposed(cotangents[0].has_value() ? cotangents[0] : zeros_like(out[0]));
    const DType type = in[0].dtype();
    return Arrays{type < f16 ? Array() : (type < c64 ? real(gradient) : gradient).astype(type), cotangents[1]};
  };
  const Arrays made = custom_vjp([forward](const Arrays& in) { return Arrays{forward(in[0]), in[1].copy()}; },
                                 backward)({local, loss.token});
  loss.token = made[1];
  return made[0];
}

std::pair<Array, Tree> value_and_grad(MPI_Comm communicator, const std::function<Array(const Tree&)>& loss,
                                      const Tree& parameters, const std::vector<std::string>& shared) {
  const std::shared_ptr<Team> team = Team::of(communicator);
  Arrays inputs;
  team->begin([&] {
    if (!loss) refuse<ValueError>("value_and_grad: the loss is empty");
    std::string call = "value_and_grad";
    for (const std::string& name : shared) call += cat(", sharing ", name, " of shape ", parameters.at(name).shape());
    for (const auto& [name, array] : parameters) inputs.push_back(array);
    inputs.push_back(zeros({}, f32, cpu()));
    return call;
  });
  const auto named = [&](const Arrays& arrays) {
    Tree tree;
    for (std::size_t i = 0; const auto& [name, array] : parameters) tree[name] = arrays[i++];
    return tree;
  };

  Loss state;
  const auto with_token = [&](const Arrays& in) {
    state.token = in.back();
    const Within within(&state);
    const Array value = loss(named(in));
    check_loss(value);
    return Arrays{value, std::exchange(state.token, Array())};
  };
  Arrays outputs;
  ArrayFunction pullback;
  double number = 0;
  among_collectives(*team, "loss", [&] {
    std::tie(outputs, pullback) = vjp(ArrayFunction(with_token), inputs);
    number = outputs[0].item<double>();
  });
  check_same_everywhere(*team, number);

  Tree gradients, common;
  among_collectives(*team, "gradient", [&] {
    const Within suspended(nullptr);
    *state.is_going_back = true;
    gradients = named(pullback({full_like(outputs[0], 1.0 / team->size()), ones_like(outputs[1])}));
    for (const std::string& name : shared) common[name] = gradients.at(name);
  });
  *state.is_going_back = false;
  if (common.empty()) return {outputs[0], gradients};
  for (const auto& [name, mean] : mean_over_ranks(communicator, common))
    gradients[name] = mean.dtype() < f16 ? mean : mean * team->size();
  return {outputs[0], gradients};
}

}  // namespace weft::pencil
