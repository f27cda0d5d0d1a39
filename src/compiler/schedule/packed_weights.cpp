#include "compiler/schedule/packed_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kWordBits = 32;

Expr as_word(const Expr& e) { return cast(DType::U32, e); }

/// The power of two whose last place is worth 1 for a code that is `shift` bits up in its fraction.
Expr base_for(int shift) { return constant(DType::F32, std::ldexp(1, 23 - shift)); }

/// The Index that picks a matrix by a value which is computed in the run, if `element` has just one.
Expr find_choice(const Expr& element, const Buffers& buffers) {
  Exprs choices;
  visit(element, [&](const Expr& e) {
    const auto is_input = [&](const Expr& load) { return !buffers[load.id()].constant; };
    const bool is_term = e.kind() == ExprKind::Scalar && e.type() == DType::Index;
    if (!is_term || !e.contains(ExprKind::Load) || !std::ranges::all_of(collect(e, ExprKind::Load), is_input))
      return true;
    choices.push_back(e);
    return false;
  });
  const bool is_bounded = choices.size() == 1 && choices[0].interval().low >= 0 && choices[0].interval().high < 1 << 16;
  return is_bounded ? choices[0] : Expr(0);
}

/// Whether `e` is a function of the value of one Load.
bool rests_on_one_load(const Expr& e) {
  const Exprs loads = collect(e, ExprKind::Load);
  return loads.size() == 1 &&
         !substitute(e, {{loads[0], FreshNames(FreshNames::Scope::Probe).variable(loads[0].type())}})
              .contains(ExprKind::Axis);
}

bool is_storable(const Expr& e) { return e.type() == DType::F32 || is_half(e.type()) || byte_range(e); }
int stored_bits(const Expr& field) { return is_float(field.type()) ? bit_width(field.type()) : 8; }

Expr encode(const Expr& field) {
  if (!is_float(field.type())) return as_word(cast(DType::I32, field) - byte_range(field)->low);
  return as_word(bitcast(unsigned_of_size(field.type()), field));
}

/// The field that lies in the lowest bits of `word`.
Expr decode(const Expr& field, const Expr& word) {
  if (!is_float(field.type())) return cast(field.type(), cast(DType::I32, word & 0xff) + byte_range(field)->low);
  return bitcast(field.type(), cast(unsigned_of_size(field.type()), word));
}

}  // namespace

std::optional<WeightMatrix> find_weight_matrix(const Contraction& group, int64_t least_block, FreshNames& names) {
  if (group.accumulator.type() != DType::F32 || group.rhs.kind() == ExprKind::Load) return std::nullopt;
  WeightMatrix found{.axes = classify_axes(group), .chosen = find_choice(group.rhs, group.buffers)};
  // An axis of the choice, such as a token's several experts, is no column.
  const auto chooses = [&](const Expr& axis) { return depends_on(found.chosen, axis); };
  Exprs& columns = found.axes.columns;
  std::ranges::copy_if(columns, std::back_inserter(found.axes.batch), chooses);
  std::erase_if(columns, chooses);
  const Exprs shape = {product(extents_of(columns)), product(extents_of(group.inner))};
  if (std::ranges::any_of(shape, [](const Expr& size) { return size.as_int().value_or(0) < 2; })) return std::nullopt;
  found.column = names.axis(shape[0]);
  found.step = names.axis(shape[1]);
  found.matrix = names.axis(found.chosen.interval().high + 1);
  Expr element = substitute(group.rhs, {&found.chosen, 1}, {&found.matrix, 1});
  element = substitute(element, with_flat(with_flat({}, columns, found.column), group.inner, found.step));
  if (!is_packable(group.buffers, element) || depends_on_any(element, group.axes)) return std::nullopt;
  const auto weights = match_blocked_weights(element, found.step, least_block);
  if (!weights) return std::nullopt;
  found.weights = *weights;
  return found;
}

PackedWeights::PackedWeights(WeightMatrix source, const Layout& layout, Plan& plan)
    : source_(std::move(source)),
      layout_(layout),
      plan_(plan),
      run_(format().bits > 6 && layout.runs_together > 1 ? 16 : kWordBits),
      runs_(divide_up(source_.k(), int64_t{run_} * layout.runs_together) * layout.runs_together) {
  const int bits = format().bits > 6 ? 8 : format().bits;
  int first_bit = 0;
  for (const int plane : {8, 4, 2, 1}) {
    if ((bits & plane) == 0) continue;
    pack_plane(plane, first_bit);
    first_bit += plane;
  }
  for (const Expr& parameter : {format().zero, format().scale, format().offset}) {
    if (parameter.defined()) add_fields(parameter);
  }
  for (ParameterWord& word : words_) pack_parameters(word);
  if (format().levels.empty()) return;
  const Expr code = plan_.names.axis(format().levels.size());
  Expr level = constant(DType::F32, 0);
  for (size_t i = 0; i < format().levels.size(); ++i)
    level = select(eq(code, i), constant(DType::F32, format().levels[i]), level);
  levels_ = plan_.add_packing({code}, level);
}

int PackedWeights::steady_places() const {
  return format().block >= source_.k() ? run_ : static_cast<int>(std::gcd<int64_t>(format().block, run_));
}

int64_t PackedWeights::panels() const { return divide_up(source_.columns(), layout_.panel); }

Expr PackedWeights::first_column() const { return source_.chosen * panels() * layout_.panel; }

Expr PackedWeights::placed(const Expr& e, const Expr& panel, const Expr& column, const Expr& step) const {
  const Expr place = floor_mod(panel, panels()) * layout_.panel + column;
  const ExprMap at =
      with({}, {source_.matrix, source_.column, source_.step}, {floor_div(panel, panels()), place, step});
  return predicated(substitute(e, at), lt(place, source_.columns()) & lt(step, source_.k()));
}

PackedWeights::Field PackedWeights::field(const Plane& plane, const Expr& place) const {
  const int part_bits = kWordBits / layout_.parts;
  const Expr bit = floor_div(place, layout_.parts) * plane.bits;
  const Expr level = floor_mod(floor_div(place, layout_.parts), part_bits / plane.bits);
  return {floor_div(bit, part_bits), level * plane.bits + floor_mod(place, layout_.parts) * part_bits};
}

Expr PackedWeights::word_address(const Plane& plane, const Expr& column, const Expr& run, const Expr& word) const {
  const int together = layout_.runs_together;
  const Expr chunk = floor_div(column, layout_.panel) * (runs_ / together) + floor_div(run, together);
  const Expr place = floor_mod(column, layout_.panel);
  if (together == 1) return (chunk * plane.words + word) * layout_.panel + place;
  return ((chunk * layout_.panel + place) * together + floor_mod(run, together)) * plane.words + word;
}

void PackedWeights::pack_plane(int bits, int first_bit) {
  Plane plane{.bits = bits, .first_bit = first_bit, .words = run_ * bits / kWordBits};
  const int together = layout_.runs_together;
  const Expr panel = plan_.names.axis(extents_of({&source_.matrix, 1})[0] * panels());
  const Exprs rest = plan_.names.axes(Exprs{runs_ / together, layout_.panel, together, plane.words});
  const auto& [chunk, column, run, word] = std::tie(rest[0], rest[1], rest[2], rest[3]);
  const Expr part = (as_word(format().code) >> first_bit) & ((1 << bits) - 1);
  Expr packed = int_constant(DType::U32, 0);
  const int per_word = kWordBits / bits;
  for (int place = 0; place < per_word; ++place) {
    const Expr step = (chunk * together + run) * run_ + word * per_word + place;
    packed = packed | placed(part, panel, column, step) << as_word(field(plane, place).shift);
  }
  plane.buffer = plan_.add_packing(
      together == 1 ? Exprs{panel, chunk, word, column} : Exprs{panel, chunk, column, run, word}, packed);
  planes_.push_back(plane);
}

void PackedWeights::add_fields(const Expr& parameter) {
  if (!parameter.contains(ExprKind::Load) && !parameter.contains(ExprKind::Axis)) return;
  Expr field = parameter;
  if (rests_on_one_load(parameter) && is_storable(collect(parameter, ExprKind::Load)[0])) {
    field = collect(parameter, ExprKind::Load)[0];
  } else if (parameter.type() == DType::F32 && parameter.kind() == ExprKind::Scalar &&
             std::ranges::all_of(parameter.operands(), is_storable)) {
    for (const Expr& operand : parameter.operands()) add_fields(operand);
    return;
  }
  if (std::ranges::any_of(words_, [&](const ParameterWord& word) { return std::ranges::count(word.fields, field); }))
    return;
  const int64_t block = block_length(field, source_.step);
  auto word = std::ranges::find_if(words_, [&](const ParameterWord& each) {
    return each.block == block && each.bits + stored_bits(field) <= kWordBits && each.bits + stored_bits(field) != 24;
  });
  if (word == words_.end()) word = words_.insert(word, {.block = block});
  word->fields.push_back(field);
  word->bits += stored_bits(field);
}

int64_t PackedWeights::blocks(const ParameterWord& word) const {
  return word.block >= source_.k() ? 1 : divide_up(runs_ * run_, word.block);
}

void PackedWeights::pack_parameters(ParameterWord& word) {
  const Exprs axes =
      plan_.names.axes(Exprs{extents_of({&source_.matrix, 1})[0] * panels(), blocks(word), layout_.panel});
  Expr packed = int_constant(DType::U32, 0);
  int shift = 0;
  for (const Expr& field : word.fields) {
    packed = packed | encode(field) << shift;
    shift += stored_bits(field);
  }
  const DType type = word.bits == 8 ? DType::U8 : word.bits == 16 ? DType::U16 : DType::U32;
  word.buffer = plan_.add_packing(axes, cast(type, placed(packed, axes[0], axes[2], axes[1] * word.block)));
}

PackedWeights::Parameters PackedWeights::parameters(const Expr& column, const Expr& step) const {
  ExprMap fields;
  for (const ParameterWord& word : words_) {
    const Expr block = blocks(word) == 1 ? Expr(0) : floor_div(step, word.block);
    const Expr address =
        (floor_div(column, layout_.panel) * blocks(word) + block) * layout_.panel + floor_mod(column, layout_.panel);
    int shift = 0;
    for (const Expr& field : word.fields) {
      fields[field] = decode(field, as_word(plan_.load(word.buffer, address)) >> shift);
      shift += stored_bits(field);
    }
  }
  return {substitute(format().zero, fields), substitute(format().scale, fields),
          format().offset.defined() ? substitute(format().offset, fields) : Expr()};
}

Expr PackedWeights::codes(const std::vector<Exprs>& words, int place, int count, int shift) const {
  Expr codes = int_constant(DType::U32, 0);
  for (size_t i = 0; i < planes_.size(); ++i) {
    const Field found = field(planes_[i], place);
    const Expr& word = words[i][*found.word.as_int()];
    const int64_t wanted = shift + planes_[i].first_bit;
    const int64_t distance = *found.shift.as_int() - wanted;
    int64_t mask = 0;
    for (int part = 0; part < count; ++part)
      mask |= ((int64_t{1} << planes_[i].bits) - 1) << (wanted + part * kWordBits / layout_.parts);
    codes = codes | ((distance < 0 ? word << -distance : word >> distance) & mask);
  }
  return codes;
}

int PackedWeights::shift_of(int place) const { return static_cast<int>(*field(planes_[0], place).shift.as_int()); }

PackedWeights::Scaled PackedWeights::as_floats(const std::vector<Exprs>& words, int first, const Parameters& parameters,
                                               bool shares_exponent) const {
  const auto& [zero, scale, offset] = parameters;
  Scaled part{first, {}, offset.defined() ? constant(DType::F32, 1) : scale};
  for (int place = first; place < first + steady_places(); ++place) {
    // A code stays where it lies in its half of the word, so that one shift serves all.
    const int shift = shift_of(place) % 16;
    const Expr value = shares_exponent && planes_.size() == 1 && levels_ < 0
                           ? lowered(raised_by_mask(words[0], place, shift), shift, zero)
                           : centered(codes(words, place, 1, shift), shift, zero);
    part.values.push_back(offset.defined() ? mul_add(value, scale, offset) : value);
  }
  return part;
}

Expr PackedWeights::at(const Expr& column, const Expr& step) const {
  Expr bits = int_constant(DType::U32, 0);
  for (const Plane& plane : planes_) {
    const auto [word, shift] = field(plane, floor_mod(step, run_));
    const Expr loaded = plan_.load(plane.buffer, word_address(plane, column, floor_div(step, run_), word));
    bits = bits | ((loaded >> as_word(shift)) & ((1 << plane.bits) - 1)) << plane.first_bit;
  }
  const auto [zero, scale, offset] = parameters(column, step);
  return offset.defined() ? mul_add(centered(bits, 0, zero), scale, offset) : centered(bits, 0, zero) * scale;
}

Expr PackedWeights::centered(const Expr& code, int shift, const Expr& zero) const {
  if (levels_ >= 0) return plan_.load(levels_, cast(DType::Index, code >> shift)) - zero;
  // GPUs convert integers slowly. Set into the fraction of a power of two, the code adds itself to that.
  return lowered(code | bitcast(DType::U32, base_for(shift)), shift, zero);
}

Expr PackedWeights::raised_by_mask(const Exprs& words, int place, int shift) const {
  constexpr int64_t kExponent = 0x7f800000;
  const Expr half = words[*field(planes_[0], place).word.as_int()] >> (shift_of(place) - shift);
  return (half | kExponent) & (bitcast(DType::U32, base_for(shift)) | ((1 << planes_[0].bits) - 1) << shift);
}

Expr PackedWeights::lowered(const Expr& raised, int shift, const Expr& zero) const {
  const Expr value = bitcast(DType::F32, raised);
  return format().has_whole_zero ? value - (base_for(shift) + zero) : value - base_for(shift) - zero;
}

}  // namespace isorun::compiler::schedule
