#pragma once

#include <functional>

#include "compiler/ir/expr/fresh.h"
#include "compiler/ir/group/ir.h"
#include "compiler/ir/kernel/ir.h"
#include "format/target/target.h"

/// Schedules: generators that turn a fused group into kernels for a target.
namespace isorun::compiler::schedule {

using group::Attention;
using group::Buffer;
using group::Buffers;
using group::Cascade;
using group::Chain;
using group::Contraction;
using group::Group;
using group::Rows;
using group::Scan;
using group::Scatter;
using group::Serial;
using group::Sort;
using group::Stage;
using group::Store;
using group::Stores;

/// A constant buffer made at compile time from other constant buffers: `element`, row-major over `axes`.
struct Packing {
  /// The element at `offset`, an Axis, of the group's buffer `source` is at `place`.
  struct Rearrangement {
    int source = 0;
    Expr offset;
    Expr place;
  };

  int buffer = 0;
  Exprs axes;
  Expr element;
  /// May be given if the buffer has all the elements of another, unchanged.
  std::optional<Rearrangement> rearrangement;
};

struct Launch {
  kernel::Kernel kernel;
  /// A host value; nothing runs if it is 0.
  Expr groups;
  /// For each Global memory of the kernel, a place in Plan::buffers.
  std::vector<int> buffers;
  /// For each argument of the kernel, a host value.
  Exprs arguments;
  /// A host value: how many times the kernel is launched. `groups` and `arguments` may use launch_round().
  Expr rounds = 1;

  /// `condition` is a host value.
  void run_only_if(const Expr& condition) { rounds = select(condition, rounds, 0); }
  /// The same for a variant on a GPU. It stays in the host program's straight line, with no groups.
  void idle_unless(const Expr& condition) { groups = select(condition, groups, 0); }
};

/// The Symbol that counts a Launch's rounds from 0.
Expr launch_round();
/// The Symbol for the number of threads that share a launch on a CPU. No result may depend on it.
Expr thread_count();

/// Whether `e` loads constants alone, at least one, and depends on no dynamic size or extent.
bool is_packable(const Buffers& buffers, const Expr& e);

/// The other links of a chain, which the generator of its product may take on.
struct Neighbours {
  const Chain* chain = nullptr;
  /// Host values: whether the launches so far do the work of the producer, and of the readers.
  Expr has_producer = boolean(false);
  Expr has_readers = boolean(false);
};

/// How a group runs: launches in order, over its buffers and some more.
struct Plan {
  /// The group's buffers, then those added below.
  std::vector<Buffer> buffers;
  std::vector<Packing> packings;
  std::vector<Launch> launches;
  /// For the axes and variables that generators need before they write a kernel.
  FreshNames names{FreshNames::Scope::Plan};
  Neighbours neighbours;

  /// A result may take the memory of a source that nothing reads later.
  struct Overwrite {
    int result = 0;
    int source = 0;
  };
  std::vector<Overwrite> overwrites;

  /// Adds the sources that an epilogue reads only where it stores, such as a residual. The launches must store each
  /// element once, after they have read it.
  void allow_overwrites(const Contraction& group);

  /// An uninitialised buffer that lasts through the launches.
  int add_temporary(DType type, const Expr& elements);
  /// A new constant buffer. `element` must pass `is_packable` with `axes`.
  int add_packing(const Exprs& axes, const Expr& element);

  /// Launch::idle_unless for the launches from number `first` on.
  void idle_unless(size_t first, const Expr& condition) {
    for (Launch& launch : std::span(launches).subspan(first)) launch.idle_unless(condition);
  }

  Expr load(int buffer, const Expr& address, const Expr& predicate = boolean(true)) const;
};

/// One way to run a group: an algorithm and its tiling.
struct Candidate {
  std::string name;
  /// Adds the launches to a plan whose first buffers are the group's.
  std::function<void(Plan&)> generate;
  /// The name of its cost model and the numbers that this saw, for fitting it; or nothing.
  std::string workload;
};

using Candidates = std::vector<Candidate>;

/// Up to `most` candidates, and at least one. The first is the choice of the heuristics and cost models. Nothing is
/// generated yet, and `target` must outlive them.
Candidates list_candidates(Group group, const Target& target, size_t most);

Plan generate(const Group& group, const Candidate& candidate);

/// Generates the first candidate.
Plan schedule(const Group& group, const Target& target);

}  // namespace isorun::compiler::schedule
