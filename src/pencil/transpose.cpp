// Global transposes, gathers and scatters.
#include "pencil/exchange.hpp"
#include "pencil/gradient.hpp"
#include "pencil/state.hpp"

namespace weft::pencil {
namespace {

/// Collective. `source` may hold no array on a rank that has nothing to give.
void move_along(const Team& team, const Route& route, const Placed& source, const Placed& target, Method method) {
  const DType type = target.array.dtype();
  const Device device = target.array.device();
  const std::int64_t preferred_bytes = preferred_round_bytes(team, device);
  std::optional<Exchange> exchange;
  Mailboxes mail;
  Placed given = source;
  team.together([&] {
    const Axes order = row_major(target.box.shape.size());
    exchange.emplace(route, *choose_cuts(route, type, preferred_bytes, order), order, type, method);
    mail = {{exchange->outgoing_size(), exchange->rounds(), type, device},
            {exchange->incoming_size(), exchange->rounds(), type, device}};
    if (!source.array.has_value()) return;
    given.array = shares_memory(source.array, target.array) ? source.array.copy().eval() : source.array.eval();
  });
  Trouble trouble;
  StageReport unread;
  exchange->run([&](std::int64_t) { return given; }, target, mail, trouble, unread);
  team.agree(trouble);
}

void check_root(std::string_view operation, int root, const Team& team) {
  if (root < 0 || root >= team.size())
    refuse<ValueError>(operation, ": the root is ", root, ", but the ranks go from 0 to ", team.size() - 1);
}

void check_fit(std::string_view operation, const Shape& source_shape, const Array& source, const Opened& target) {
  const Array& block = target.block.array;
  if (source_shape != target.blocks.global)
    refuse<ShapeError>(operation, ": the source has shape ", source_shape, " and the target ", target.blocks.global);
  if (source.dtype() != block.dtype())
    refuse<TypeError>(operation, ": the source is ", source.dtype(), " and the target ", block.dtype());
  if (source.device() != block.device())
    refuse<DeviceError>(operation, ": the source is on ", source.device(), " and the target on ", block.device());
  if (!block.writable()) refuse<ValueError>(operation, ": the target is a read-only view");
  if (operation != "transpose" || !is_differentiating()) check_no_gradient(source, cat("pencil::", operation));
}

/// The boxes of an array that is whole on `root`, or on every rank if there is none.
std::vector<Box> whole_on(std::optional<int> root, const Opened& x) {
  const Box whole = Box::whole(x.blocks.global);
  std::vector<Box> boxes(x.team.size(), root ? Box::nothing(whole.shape.size()) : whole);
  if (root) boxes[*root] = whole;
  return boxes;
}

std::vector<Box> all_blocks(const Opened& x) { return x.blocks.of_ranks(0, 1, x.team.size()); }

Array gather_on(std::optional<int> root, const PencilArray& array) {
  const Opened x(array, "gather");
  Route route;
  Placed whole;
  x.team.begin([&] {
    if (root) check_root("gather", *root, x.team);
    check_no_gradient(x.block.array, "pencil::gather");
    route = {x.team.communicator(), all_blocks(x), whole_on(root, x)};
    whole.box = route.targets[x.team.rank()];
    whole.array = empty(whole.box.shape, x.block.array.dtype(), x.block.array.device());
    return cat("gather on ", root ? cat("rank ", *root) : "every rank", " for ", x.describe());
  });
  move_along(x.team, route, x.block, whole, Method::point_to_point);
  return !root || *root == x.team.rank() ? whole.array : Array();
}

BlockFunction transposition(const Decomposition& from, const Decomposition& to, Method method) {
  return [=](const Array& local) {
    PencilArray moved;
    Access::state(to).team->together([&] { moved = PencilArray(to, local.dtype(), local.device()); });
    transpose({from, local}, moved, method);
    return moved.local();
  };
}

}  // namespace

Array PencilArray::gather() const { return gather_on(std::nullopt, *this); }
Array PencilArray::gather(int root) const { return gather_on(root, *this); }

void PencilArray::scatter(const Array& whole, int root) const {
  const Opened x(*this, "scatter");
  const bool gives = root == x.team.rank();
  x.team.begin([&] {
    check_root("scatter", root, x.team);
    if (gives) check_fit("scatter", whole.shape(), whole, x);
    return cat("scatter from rank ", root, " for ", x.describe());
  });
  const Route route{x.team.communicator(), whole_on(root, x), all_blocks(x)};
  move_along(x.team, route, {gives ? whole : Array(), route.sources[x.team.rank()]}, x.block, Method::point_to_point);
}

void transpose(const PencilArray& source, const PencilArray& target, Method method) {
  Team& team = Opened(source.has_value() ? source : target, "transpose").team;
  team.begin([&] {
    const Opened from(source, "transpose"), to(target, "transpose");
    if (&from.team != &to.team) refuse<ValueError>("transpose: the arrays are on different communicators");
    check_fit("transpose", from.blocks.global, from.block.array, to);
    return cat("transpose from ", from.describe(), " to ", to.describe(), " by method ", static_cast<int>(method));
  });
  if (is_differentiating() && source.local().dtype() >= f16) {
    const Decomposition &before = source.decomposition(), &after = target.decomposition();
    return target.local().assign(
        linear_collective(source.local(), transposition(before, after, method), transposition(after, before, method)));
  }
  const Opened from(source, "transpose"), to(target, "transpose");
  move_along(team, Route::between(team, from.blocks, to.blocks), from.block, to.block, method);
}

}  // namespace weft::pencil
