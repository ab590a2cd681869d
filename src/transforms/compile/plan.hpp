// A graph as recorded launches.
//
// The nodes are cut into stages. A run of primitives that replay, on one device, is one stage with a Recording. Any
// other node is a stage by itself, and is run as it would be without a plan.
#pragma once

#include "graph/graph.hpp"
#include "runtime/recording.hpp"

namespace weft::transforms {

class Plan {
 public:
  /// Plans, and compiles the kernels. Nothing may be listening, and the caller holds no lock.
  explicit Plan(const graph::Graph& graph);

  /// Gives new arrays. Each input `suits`, and one that is written overlaps no other. Nothing may be listening.
  array::Arrays run(array::Arrays inputs) const;

  /// Whether the array is dense and starts where its storage does.
  static bool suits(const Array& input);

 private:
  struct Stage {
    std::size_t begin, end;  // of its nodes
    runtime::DeviceState* device;
    /// The values that come from before it, those of them that it writes, and those that it makes for later.
    std::vector<graph::ValueId> inputs = {}, written = {}, outputs = {};
    std::unique_ptr<runtime::Recording> recording = nullptr;
  };

  void cut_into_stages();
  void find_ends(Stage& stage) const;
  runtime::Recording::Ends dry_run(const Stage& stage) const;
  void replay(const Stage& stage, array::Arrays& values) const;

  graph::Graph graph_;
  std::vector<std::size_t> lifetimes_;
  std::vector<Stage> stages_;
};

}  // namespace weft::transforms
