#include "compiler/ir/tensor/evaluate.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/work.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/axis_splits.h"
#include "compiler/ir/tensor/array_ops.h"
#include "compiler/ir/tensor/tile_copy.h"

// The space is cut into equal tiles, and each node of the expression is computed for a whole tile at a time, on demand.
// Most conditions on positions hold everywhere in a tile or nowhere, and then what they guard is a strided copy or is
// skipped. The last tile along an axis is moved back to fit, so a few elements are computed twice and no tile is
// ragged. A node keeps its values for as long as the axes that it depends on stand still.
namespace isorun::compiler::tensor {
namespace {

/// As count_work measures it.
constexpr uint64_t kElementsInAStep = 256;

/// A tile of this many elements, and its source, fit the first-level cache.
constexpr int64_t kLargestTile = 4096;
constexpr int64_t kSmallestTile = 256;
/// The same for the few arrays that arithmetic has in use at a time.
constexpr int64_t kLargestTileOfArithmetic = 2048;
/// Expressions that share many results get smaller tiles, to hold about this many values in all.
constexpr int64_t kValueBudget = int64_t{1} << 17;

/// offset + the sum of each stride times its axis.
struct LinearForm {
  int64_t offset = 0;
  PerAxis strides;
};

struct Operator {
  Expr expr;
  std::vector<Operator*> operands;
  int uses = 0;
  /// Of a Load's offset, or of the left side minus the right of a comparison of positions, where that is linear.
  std::optional<LinearForm> form;
  std::optional<TileCopy> copy;
  /// How many of the outer axes can change its values by going on to another tile.
  size_t moved_by = 0;

  /// Room for the tile's elements, densely, in the node's type.
  std::vector<int64_t> storage;
  /// `storage`, or that of the operand which a Select passes on.
  const int64_t* values = nullptr;
  int64_t values_tile = -1;
  /// The value of a Bool, where one is known to hold for the whole tile.
  std::optional<bool> verdict;
  int64_t verdict_tile = -1;
};

std::byte* bytes_of(int64_t* values) { return reinterpret_cast<std::byte*>(values); }
const std::byte* bytes_of(const int64_t* values) { return reinterpret_cast<const std::byte*>(values); }

int64_t wrapping_mul_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b) + static_cast<uint64_t>(c));
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return wrapping_mul_add(a, b, 0);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool compares_positions(const Expr& e) {
  return (e.is(ScalarOp::Lt) || e.is(ScalarOp::Le) || e.is(ScalarOp::Eq)) && operand_type(e) == DType::Index;
}

class Evaluator {
 public:
  Evaluator(std::span<const Expr> axes, const Expr& element, std::span<const Bytes> sources)
      : axes_(axes), sources_(sources), origin_(axes.size()), moved_at_(axes.size() + 1) {
    for (const Expr& extent : extents_of(axes)) shape_.push_back(extent.as_int().value());
    root_ = add(element);

    std::vector<PerAxis> strides = {row_major_strides(shape_)};
    for (const Operator& node : nodes_) {
      if (node.form && node.expr.kind() == ExprKind::Load) strides.push_back(node.form->strides);
    }
    const auto kept = 1 + std::ranges::count_if(nodes_, [](const Operator& node) { return node.uses > 1; });
    const int64_t largest = nodes_.size() > 2 * strides.size() + kept ? kLargestTileOfArithmetic : kLargestTile;
    tile_ = choose_tile(widest_tile(), strides, std::clamp(kValueBudget / kept, kSmallestTile, largest));
    count_ = std::accumulate(tile_.begin(), tile_.end(), int64_t{1}, std::multiplies{});
    for (Operator& node : nodes_) {
      for (const Operator* operand : node.operands) node.moved_by = std::max(node.moved_by, operand->moved_by);
      if (node.expr.kind() != ExprKind::Axis) continue;
      if (const size_t place = place_of(node.expr); tile_[place] < shape_[place]) node.moved_by = place + 1;
    }
  }

  void run(std::span<std::byte> out) {
    const int element_bytes = byte_size(root_->expr.type());
    const LinearForm place = {0, row_major_strides(shape_)};
    const TileCopy copy(tile_, place.strides, element_bytes);
    do {
      copy.write(bytes_of(values(*root_)), out.data() + at_origin(place) * element_bytes);
      count_work(static_cast<uint64_t>(count_) / kElementsInAStep);
    } while (next_tile());
  }

 private:
  /// Operands come before their users in `nodes_`.
  Operator* add(const Expr& e) {
    if (const auto found = known_.find(e); found != known_.end()) return found->second;
    std::vector<Operator*> operands;
    if (e.kind() != ExprKind::Axis) {
      for (const Expr& operand : e.operands()) ++operands.emplace_back(add(operand))->uses;
    }
    Operator& node = nodes_.emplace_back(Operator{.expr = e, .operands = std::move(operands)});
    if (e.kind() == ExprKind::Load) node.form = linear_form(e.position()[0]);
    if (compares_positions(e)) node.form = linear_form(e.operand(0) - e.operand(1));
    return known_[e] = &node;
  }

  size_t place_of(const Expr& axis) const {
    const auto found = std::ranges::find(axes_, axis);
    ISORUN_ASSERT(found != axes_.end());
    return found - axes_.begin();
  }

  std::optional<LinearForm> linear_form(const Expr& e) const {
    LinearForm form = {0, PerAxis(axes_.size())};
    if (e.is_constant()) {
      form.offset = e.as_int().value();
    } else if (e.kind() == ExprKind::Axis) {
      form.strides[place_of(e)] = 1;
    } else if (e.kind() == ExprKind::Sum) {
      form.offset = e.offset();
      for (size_t i = 0; i < e.operands().size(); ++i) {
        if (e.operand(i).kind() != ExprKind::Axis) return std::nullopt;
        form.strides[place_of(e.operand(i))] = e.coefficients()[i];
      }
    } else {
      return std::nullopt;
    }
    return form;
  }

  /// A tile takes one place of an outer axis that picks among sources, as that of a stack does.
  PerAxis widest_tile() const {
    PerAxis widest = shape_;
    for (const Operator& node : nodes_) {
      if (!node.form || !node.expr.is(ScalarOp::Eq)) continue;
      const Exprs compared = collect(node.expr, ExprKind::Axis);
      if (compared.size() == 1 && row_major_strides(shape_)[place_of(compared[0])] >= kSmallestTile)
        widest[place_of(compared[0])] = 1;
    }
    return widest;
  }

  bool next_tile() {
    ++tile_number_;
    for (size_t i = shape_.size(); i-- > 0;) {
      const int64_t last = shape_[i] - tile_[i];
      origin_[i] = origin_[i] < last ? std::min(origin_[i] + tile_[i], last) : 0;
      moved_at_[i + 1] = tile_number_;
      if (origin_[i] != 0) return true;
    }
    return false;
  }

  int64_t at_origin(const LinearForm& form) const {
    return std::inner_product(origin_.begin(), origin_.end(), form.strides.begin(), form.offset);
  }

  Interval range_in_tile(const LinearForm& form) const {
    Interval range = {at_origin(form), at_origin(form)};
    for (size_t i = 0; i < tile_.size(); ++i) {
      (form.strides[i] < 0 ? range.low : range.high) += form.strides[i] * (tile_[i] - 1);
    }
    return range;
  }

  std::optional<bool> verdict(Operator& node) {
    if (node.verdict_tile != tile_number_) node.verdict = decide(node);
    node.verdict_tile = tile_number_;
    return node.verdict;
  }

  std::optional<bool> decide(const Operator& node) {
    const Expr& e = node.expr;
    if (e.is_constant()) return e.is_true();
    if (e.kind() != ExprKind::Scalar) return std::nullopt;
    if (node.form) {
      const auto [low, high] = range_in_tile(*node.form);
      if (low > 0 || (low == 0 && e.is(ScalarOp::Lt))) return false;
      if (high < 0) return !e.is(ScalarOp::Eq);
      if (high == 0 && (e.is(ScalarOp::Le) || low == 0)) return true;
    } else if (e.is(ScalarOp::And) || e.is(ScalarOp::Or) || e.is(ScalarOp::Xor)) {
      const std::optional<bool> a = verdict(*node.operands[0]);
      const std::optional<bool> b = verdict(*node.operands[1]);
      if (a && b) return apply(e.op(), DType::Bool, DType::Bool, *a, *b) != 0;
      const bool deciding = e.is(ScalarOp::Or);
      if (!e.is(ScalarOp::Xor) && (a == deciding || b == deciding)) return deciding;
    }
    return std::nullopt;
  }

  const int64_t* values(Operator& node) {
    if (node.values_tile >= moved_at_[node.moved_by]) return node.values;
    node.values_tile = tile_number_;
    if (const std::optional<bool> taken = node.expr.is(ScalarOp::Select) ? verdict(*node.operands[0]) : std::nullopt) {
      Operator& chosen = *node.operands[*taken ? 1 : 2];
      node.values = values(chosen);
      if (is_spent(chosen, node)) std::swap(node.storage, chosen.storage);
    } else {
      compute(node);
      node.values = node.storage.data();
    }
    for (Operator* operand : node.operands) {
      if (is_spent(*operand, node)) release(*operand);
    }
    return node.values;
  }

  /// Whether nothing reads the values of `operand` once `user` has.
  static bool is_spent(const Operator& operand, const Operator& user) {
    return operand.uses == 1 && operand.moved_by == user.moved_by;
  }

  void release(Operator& node) {
    node.values_tile = -1;
    if (!node.storage.empty()) spare_.push_back(std::exchange(node.storage, {}));
  }

  /// The room that was last released, which is still in the cache.
  int64_t* room_for(Operator& node) {
    if (node.storage.empty() && !spare_.empty()) {
      node.storage = std::move(spare_.back());
      spare_.pop_back();
    }
    const size_t words = (count_ * byte_size(node.expr.type()) + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (node.storage.size() < words) node.storage.resize(words);
    return node.storage.data();
  }

  void compute(Operator& node) {
    switch (node.expr.kind()) {
      case ExprKind::Constant: return compute_constant(node.expr, bytes_of(room_for(node)));
      case ExprKind::Axis: return compute_axis(place_of(node.expr), room_for(node));
      case ExprKind::Load: return compute_load(node, bytes_of(room_for(node)));
      case ExprKind::Scalar: return compute_scalar(node);
      case ExprKind::Sum: return compute_sum(node, room_for(node));
      case ExprKind::Product: return compute_product(node, room_for(node));
      case ExprKind::FloorDiv:
      case ExprKind::FloorMod: return compute_division(node, room_for(node));
      default: internal_error("a constant depends on {}", to_string(node.expr));
    }
  }

  void compute_constant(const Expr& e, std::byte* out) const {
    const int64_t size = byte_size(e.type());
    store_scalar(e.type(), e.bits(), out);
    for (int64_t done = 1; done < count_; done *= 2) {
      std::memcpy(out + done * size, out, std::min(done, count_ - done) * size);
    }
  }

  void compute_axis(size_t axis, int64_t* out) const {
    const int64_t repeats = row_major_strides(tile_)[axis];
    for (const int64_t* end = out + count_; out != end;) {
      for (int64_t i = 0; i < tile_[axis]; ++i) out = std::fill_n(out, repeats, origin_[axis] + i);
    }
  }

  void compute_load(Operator& node, std::byte* out) {
    const Bytes& source = sources_[node.expr.id()];
    const int size = byte_size(node.expr.type());
    const auto length = static_cast<int64_t>(source.size() / size);
    const std::optional<bool> enabled = verdict(*node.operands[0]);
    if (enabled == true && node.form) {
      if (const auto [low, high] = range_in_tile(*node.form); low >= 0 && high < length) {
        if (!node.copy) node.copy.emplace(tile_, node.form->strides, size);
        return node.copy->read(source.data() + at_origin(*node.form) * size, out);
      }
    }
    std::memset(out, 0, count_ * size);
    if (enabled == false) return;
    const auto gather_elements = size == 1 ? gather<1> : size == 2 ? gather<2> : size == 4 ? gather<4> : gather<8>;
    gather_elements(source.span(), bytes_of(values(*node.operands[0])), {values(*node.operands[1]), out_count()}, out);
  }

  template <size_t Size>
  static void gather(std::span<const std::byte> source, const std::byte* mask, std::span<const int64_t> offsets,
                     std::byte* out) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const auto offset = static_cast<uint64_t>(offsets[i]);
      if (mask[i] != std::byte{0} && offset < source.size() / Size) {
        std::memcpy(out + i * Size, source.data() + offset * Size, Size);
      }
    }
  }

  void compute_scalar(Operator& node) {
    ArrayOp call = {node.expr.op(), node.expr.type(), operand_type(node.expr), {}, nullptr, out_count()};
    for (size_t i = 0; i < node.operands.size(); ++i) call.in[i] = bytes_of(values(*node.operands[i]));
    call.is_second_uniform = node.operands.size() > 1 && node.operands[1]->expr.is_constant();
    call.out = bytes_of(room_for(node));
    apply_to_arrays(call);
  }

  void compute_sum(const Operator& node, int64_t* out) {
    std::fill_n(out, count_, node.expr.offset());
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const int64_t coefficient = node.expr.coefficients()[k];
      std::transform(out, out + count_, values(*node.operands[k]), out,
                     [=](int64_t sum, int64_t term) { return wrapping_mul_add(term, coefficient, sum); });
    }
  }

  void compute_product(const Operator& node, int64_t* out) {
    std::fill_n(out, count_, 1);
    for (Operator* factor : node.operands) {
      std::transform(out, out + count_, values(*factor), out,
                     [](int64_t a, int64_t b) { return wrapping_mul_add(a, b, 0); });
    }
  }

  void compute_division(const Operator& node, int64_t* out) {
    const int64_t* dividends = values(*node.operands[0]);
    const bool wants_quotient = node.expr.kind() == ExprKind::FloorDiv;
    std::transform(dividends, dividends + count_, values(*node.operands[1]), out, [=](int64_t a, int64_t b) {
      const int64_t quotient = floor_quotient(a, b);
      return wants_quotient ? quotient : wrapping_mul_add(wrapping_mul_add(quotient, b, 0), -1, a);
    });
  }

  size_t out_count() const { return static_cast<size_t>(count_); }

  std::span<const Expr> axes_;
  std::span<const Bytes> sources_;
  std::deque<Operator> nodes_;
  std::unordered_map<Expr, Operator*, ExprHasher> known_;
  Operator* root_ = nullptr;
  PerAxis shape_;
  PerAxis tile_;
  PerAxis origin_;
  int64_t count_ = 1;  ///< Of elements in a tile.
  int64_t tile_number_ = 0;
  /// For each number of outer axes, the first tile since they last moved.
  std::vector<int64_t> moved_at_;
  std::vector<std::vector<int64_t>> spare_;
};

}  // namespace

void evaluate(std::span<const Expr> axes, const Expr& element, std::span<const Bytes> sources,
              std::span<std::byte> out) {
  // Split axes keep the order of the elements, and make most offsets linear.
  Exprs parts(axes.begin(), axes.end());
  Expr whole = element;
  FreshNames names(FreshNames::Scope::Probe);
  const auto always = [](const Expr&, const Expr&) { return true; };
  for (ExprMap split; !(split = split_divided_axis({whole}, parts, names, always)).empty();)
    whole = substitute(whole, split);
  Evaluator(parts, whole, sources).run(out);
}

}  // namespace isorun::compiler::tensor
