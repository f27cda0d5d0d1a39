#include "compiler/schedule/gpu/merged_loads.h"

#include <algorithm>
#include <map>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

bool is_aligned_vector(const Expr& load) {
  const int lanes = lanes_of(load);
  if (lanes == 1 || lanes_of(load.predicate()) > 1) return false;
  const auto affine = split_affine(load.position()[0], lane_axis(lanes));
  return affine && affine->stride.as_int() == 1 && known_divisor(affine->base) % lanes == 0;
}

/// What each lane reads: a Load, or zero.
Exprs elements_of(const Expr& load) {
  const int lanes = lanes_of(load);
  if (lanes == 1) return {load};
  Exprs elements;
  for (int lane = 0; lane < lanes; ++lane) elements.push_back(substitute(load, {{lane_axis(lanes), lane}}));
  return elements;
}

/// Loads of single elements, under one predicate, whose addresses differ by constants.
struct Neighbours {
  Expr base;
  Expr predicate;
  std::map<int64_t, Expr> by_offset;
};

std::vector<Neighbours> find_neighbours(const Exprs& elements) {
  std::vector<Neighbours> found;
  for (const Expr& element : elements) {
    if (element.kind() != ExprKind::Load) continue;
    const Expr& address = element.position()[0];
    const int64_t offset = address.kind() == ExprKind::Sum ? address.offset() : address.as_int().value_or(0);
    const Expr base = address - offset;
    auto place = std::ranges::find_if(
        found, [&](const Neighbours& each) { return each.base == base && each.predicate == element.predicate(); });
    if (place == found.end()) place = found.insert(place, {base, element.predicate()});
    place->by_offset[offset] = element;
  }
  return found;
}

/// The most elements from `first` on that one aligned access reads, all of which are wanted.
int run_length(const Neighbours& neighbours, int64_t first, int most) {
  const auto is_run = [&](int width) {
    const auto& wanted = neighbours.by_offset;
    return first % width == 0 && known_divisor(neighbours.base) % width == 0 &&
           std::distance(wanted.find(first), wanted.lower_bound(first + width)) == width;
  };
  int width = most;
  while (width > 1 && !is_run(width)) width /= 2;
  return width;
}

/// `loads` are of one buffer.
void merge_in_buffer(Writer& writer, const Exprs& loads, ExprMap& done) {
  std::vector<Exprs> lanes;
  Exprs elements;
  for (const Expr& load : loads) std::ranges::copy(lanes.emplace_back(elements_of(load)), std::back_inserter(elements));

  kernel::Builder& ir = writer.ir();
  const int most = std::clamp(writer.target().vector_bytes / byte_size(loads[0].type()), 1, 8);
  std::unordered_map<Expr, kernel::Value, ExprHasher> read;
  for (const Neighbours& neighbours : find_neighbours(elements)) {
    for (const auto& [offset, element] : neighbours.by_offset) {
      if (read.contains(element)) continue;
      const int width = run_length(neighbours, offset, most);
      const kernel::Value run = writer.value(writer.load(
          static_cast<int>(element.id()), neighbours.base + offset + lane_axis(width), neighbours.predicate));
      for (int i = 0; i < width; ++i) read[neighbours.by_offset.at(offset + i)] = ir.extract(run, i);
    }
  }
  for (size_t i = 0; i < loads.size(); ++i) {
    kernel::Values parts;
    for (const Expr& element : lanes[i])
      parts.push_back(read.contains(element) ? read[element] : writer.value(element));
    done[loads[i]] = writer.wrap(ir.build(parts));
  }
}

}  // namespace

ExprMap load_merged(Writer& writer, const Exprs& loads) {
  std::map<int64_t, Exprs> by_buffer;
  for (const Expr& load : loads) by_buffer[load.id()].push_back(load);
  ExprMap done;
  for (const auto& [buffer, some] : by_buffer) {
    if (some.size() == 1 || std::ranges::all_of(some, is_aligned_vector)) {
      done.merge(make_substitution(some, writer.compute(some)));
    } else {
      merge_in_buffer(writer, some, done);
    }
  }
  return done;
}

}  // namespace isorun::compiler::schedule
