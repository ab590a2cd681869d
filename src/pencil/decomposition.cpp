#include "pencil/state.hpp"

namespace weft::pencil {
namespace {

Shape even_grid(int ranks, std::size_t axes) {
  std::vector<int> extents(axes, 0);
  if (axes > 0) MPI_Dims_create(ranks, static_cast<int>(axes), extents.data());
  return extents;
}

Range range_of(const Box& box, int axis) {
  axis = check_axis("range", axis, box.shape.size());
  return {box.start[axis], box.start[axis] + box.shape[axis]};
}

}  // namespace

Decomposition Access::decomposition(std::shared_ptr<Team> team, Blocks blocks) {
  Box own = blocks.of(team->rank());
  return Decomposition(
      std::make_shared<DecompositionState>(DecompositionState{std::move(team), std::move(blocks), std::move(own)}));
}

const detail::DecompositionState& Access::state(const Decomposition& decomposition) {
  if (!decomposition.state_) refuse<ValueError>("Decomposition: it has been moved from");
  return *decomposition.state_;
}

Decomposition::Decomposition(MPI_Comm communicator, const Shape& global, const Axes& split, const Shape& process_grid) {
  const std::shared_ptr<Team> team = Team::of(communicator);
  Blocks blocks;
  team->begin([&] {
    check_global("Decomposition", global);
    blocks = {global, check_axes("Decomposition", split, global.size()), process_grid};
    if (process_grid.empty()) blocks.grid = even_grid(team->size(), split.size());
    if (blocks.grid.size() != split.size()) {
      refuse<ValueError>("Decomposition: the process grid ", process_grid, " needs one extent for each of the axes ",
                         describe(split));
    }
    check_grid("Decomposition", blocks.grid, team->size());
    return "Decomposition for " + blocks.describe();
  });
  *this = Access::decomposition(team, blocks);
}

const Shape& Decomposition::global_shape() const { return Access::state(*this).blocks.global; }
const Axes& Decomposition::split_axes() const { return Access::state(*this).blocks.split; }
const Shape& Decomposition::process_grid() const { return Access::state(*this).blocks.grid; }
Shape Decomposition::local_shape() const { return Access::state(*this).own.shape; }
Range Decomposition::range(int axis) const { return range_of(Access::state(*this).own, axis); }

Range Decomposition::range(int axis, int rank) const {
  const detail::DecompositionState& state = Access::state(*this);
  if (rank < 0 || rank >= state.team->size())
    refuse<IndexError>("range: there is no rank ", rank, " among ", state.team->size());
  return range_of(state.blocks.of(rank), axis);
}

int Decomposition::rank() const { return Access::state(*this).team->rank(); }
int Decomposition::ranks() const { return Access::state(*this).team->size(); }

Shape Decomposition::grid_position() const {
  const Blocks& blocks = Access::state(*this).blocks;
  Shape position;
  for (std::size_t i = 0; i < blocks.grid.size(); ++i) position.push_back(rank() / blocks.stride(i) % blocks.grid[i]);
  return position;
}

Array Decomposition::coordinates(int axis, const Array& points) const {
  Shape shape(global_shape().size(), 1);
  axis = check_axis("coordinates", axis, shape.size());
  if (points.shape() != Shape{global_shape()[axis]}) {
    refuse<ShapeError>("coordinates: axis ", axis, " has ", global_shape()[axis],
                       " indices, and the points have shape ", points.shape());
  }
  shape[axis] = local_shape()[axis];
  return points(range(axis)).reshape(shape);
}

}  // namespace weft::pencil
