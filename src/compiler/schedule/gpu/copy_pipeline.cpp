#include "compiler/schedule/gpu/copy_pipeline.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/wgmma.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;

constexpr int kSubgroupThreads = 32;
constexpr int kWarpgroupSubgroups = kWarpgroupThreads / kSubgroupThreads;

int granule_of(const TensorSource& source) { return kTensorMapAlignment / byte_size(source.type); }

}  // namespace

PhaseBarriers::PhaseBarriers(Writer& writer, int count, int arrivals)
    : writer_(writer), memory_(writer.memory_of(writer.add_memory(kernel::Space::Shared, DType::U64, count))) {
  writer.when(eq(writer.thread_id(), 0), [&] {
    for (int place = 0; place < count; ++place)
      writer.ir().append({.op = Op::PhaseInit,
                          .memory = memory_,
                          .attribute = kernel::Arrivals{arrivals},
                          .operands = writer.values({place})});
  });
}

void PhaseBarriers::wait(const Expr& place, const Expr& phase) const {
  writer_.ir().append({.op = Op::PhaseWait, .memory = memory_, .operands = writer_.values({place, phase})});
}

void PhaseBarriers::arrive(const Expr& place, const kernel::Arrival& arrival) const {
  writer_.ir().append(
      {.op = Op::PhaseArrive, .memory = memory_, .attribute = arrival, .operands = writer_.values({place})});
}

void PhaseBarriers::arrive_by_subgroup(const Expr& place, bool is_paired) const {
  writer_.when(eq(floor_mod(writer_.thread_id(), kSubgroupThreads), 0),
               [&] { arrive(place, {.is_paired = is_paired}); });
}

StageRing::StageRing(Writer& writer, int stages, int readers)
    : stages_(stages),
      is_paired_(writer.ir().kernel().is_paired),
      full_(writer, stages, 1),
      empty_(writer, stages, readers * kWarpgroupSubgroups * (is_paired_ ? 2 : 1)) {}

CopyBarrier StageRing::claim(const Expr& position, int bytes) const {
  empty_.wait(stage(position), floor_div(position, stages_) - 1);
  full_.arrive(stage(position), {bytes});
  return {full_.memory(), stage(position)};
}

Turns::Turns(Writer& writer, int teams, int team_warpgroups)
    : teams_(teams), barriers_(writer, teams, team_warpgroups * kWarpgroupSubgroups) {}

void Turns::take(const Expr& team, const Expr& round) const {
  if (teams_ > 1) barriers_.wait(team, round + min(team, 1) - 1);
}

void Turns::pass(const Expr& team) const {
  if (teams_ > 1) barriers_.arrive_by_subgroup(floor_mod(team + 1, teams_));
}

bool TileCopier::can_permute(const TensorSource& source, const Shape& shape) {
  const int block = 4 * shape.run;
  return source.is_k_major && source.windows.empty() && source.base.is_constant() &&
         known_divisor(source.sizes[1]) % block == 0 && shape.mn % (shape.is_multicast ? 2 * block : block) == 0;
}

TileCopier::TileCopier(Writer& writer, TensorSource source, const Shape& shape)
    : writer_(writer),
      source_(std::move(source)),
      shape_(shape),
      layout_(swizzled_layout(source_.type, source_.is_k_major, shape.mn, shape.k)),
      box_lines_(layout_.lines / (shape.is_multicast ? 2 : 1)) {
  TensorMap map{
      .element_bytes = byte_size(source_.type), .box = {layout_.panel, box_lines_}, .windows = source_.windows};
  Exprs sizes = source_.sizes;
  Exprs strides = source_.strides;
  if (const int run = shape.run; run > 2) {
    // Thread t of four gets lines 8j + 2t and the next. They are to be columns run * t + 2j and the next.
    const Expr pitch = strides[1];
    map.box = {layout_.panel, 2, 4, run / 2, box_lines_ / (4 * run)};
    sizes = {sizes[0], 2, 4, run / 2, floor_div(sizes[1], 4 * run)};
    strides = {1, pitch, pitch * run, pitch * 2, pitch * 4 * run};
  } else if (!source_.base.is_constant()) {
    // A third dimension with the least stride reaches any aligned matrix in the buffer.
    map.box.push_back(1);
    sizes.push_back(ceil_div(writer.describe(source_.buffer).elements, granule_of(source_)));
    strides.emplace_back(granule_of(source_));
  }
  sizes.insert(sizes.begin(), source_.offset);
  sizes.insert(sizes.end(), strides.begin() + 1, strides.end());
  map_ = writer.add_tensor_map(source_.buffer, map, sizes);
}

Exprs TileCopier::coordinates(const ExprMap& batch, const Expr& line, const Expr& place) const {
  if (shape_.run > 2) return {place, 0, 0, 0, floor_div(line, 4 * shape_.run)};
  if (!source_.base.is_constant())
    return {place, line, floor_div(substitute(source_.base, batch), granule_of(source_))};
  if (source_.windows.empty()) return {place, line};

  const ExprMap term = with_flat({}, source_.summed, place);
  // A tile past the last row must lie past the last image, even where there is one.
  const Exprs image = {source_.places.begin() + 1, source_.places.end()};
  Exprs position = delinearize(floor_mod(line, product(image)), image);
  position.insert(position.begin(), floor_div(line, product(image)));
  Exprs all = source_.window_corner(term.at(source_.summed.back()), position);
  for (const Expr& tap : source_.taps) all.push_back(substitute(tap, term));
  return all;
}

void TileCopier::start(const ExprMap& batch, const Expr& mn, const Expr& k, const SharedTile& tile,
                       const CopyBarrier& barrier) const {
  const auto& [first_line, first_place] = source_.is_k_major ? std::pair(mn, k) : std::pair(k, mn);
  for (int place = 0; place < layout_.length; place += layout_.panel) {
    for (int line = 0; line < layout_.lines; line += box_lines_) {
      kernel::Values operands = writer_.values({tile.address(line, place), barrier.place});
      operands.push_back(
          writer_.ir().build(writer_.values(coordinates(batch, first_line + line, first_place + place))));
      writer_.ir().append(
          {.op = Op::TensorCopy,
           .memory = writer_.memory_of(tile.buffer),
           .attribute = kernel::BoxSource{map_, barrier.memory, shape_.is_multicast ? line / box_lines_ : -1},
           .operands = operands});
    }
  }
}

void run_roles(Writer& writer, FunctionRef<void(const Expr&)> produce,
               FunctionRef<void(const ConsumerPlace&)> consume) {
  kernel::Builder& ir = writer.ir();
  const int consumers = ir.kernel().threads / kWarpgroupThreads - 1;
  const int first_producer = consumers * kWarpgroupThreads;
  const auto set_registers = [&](int count) {
    if (consumers > 1) ir.append({.op = Op::SetRegisters, .attribute = kernel::RegisterCount{count}});
  };
  writer.barrier();
  writer.wait_for_inputs();
  ir.branch(
      writer.value(ge(writer.thread_id(), first_producer)),
      [&] {
        set_registers(consumers == 2 ? 40 : 32);
        writer.when(lt(writer.thread_id(), first_producer + kSubgroupThreads),
                    [&] { produce(eq(writer.thread_id(), first_producer)); });
        return kernel::Values{};
      },
      [&] {
        set_registers(consumer_registers(consumers));
        const Exprs place =
            writer.compute_position(writer.thread_id(), {consumers, kWarpgroupSubgroups, kSubgroupThreads});
        consume({place[0], place[1], place[2]});
        return kernel::Values{};
      });
  // A group's shared memory must last while its partner may still reach it.
  if (ir.kernel().is_paired) writer.barrier();
  writer.finish();
}

}  // namespace isorun::compiler::schedule
