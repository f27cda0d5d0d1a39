// The Writer's structure: memories, loops and stores. writer_expressions.cpp lowers expressions.
#include "compiler/schedule/writer.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

constexpr int kFirstLocalBuffer = 1 << 20;

}  // namespace

Writer::Writer(Plan& plan, const Target& target, std::string name, const Expr& groups, int threads)
    : plan_(plan),
      target_(target),
      launch_{.kernel = {.name = std::move(name), .threads = threads, .index_type = target.index_type},
              .groups = groups} {
  ISORUN_ASSERT(groups.is_host_value() && threads <= target.max_threads);
  group_id_ = bind(ir_.group_id(), groups);
  thread_id_ = threads == 1 ? Expr(0) : bind(ir_.thread_id(), threads);
}

void Writer::finish() {
  kernel::remove_dead_code(kernel_);
  plan_.launches.push_back(std::move(launch_));
}

void Writer::wait_for_inputs() {
  if (!target_.has(feature::kGridDependency)) return;
  // In this order, as many later launches start as there is room for, and fetch their weights.
  ir_.append({.op = kernel::Op::GridRelease});
  ir_.append({.op = kernel::Op::GridWait});
}

int Writer::add_memory(kernel::Space space, DType type, int64_t elements) {
  const int memory = ir_.add_memory({.space = space, .element = kernel_type(type), .elements = elements});
  memories_[kFirstLocalBuffer + memory] = memory;
  return kFirstLocalBuffer + memory;
}

Buffer Writer::describe(int buffer) const {
  if (buffer < kFirstLocalBuffer) return plan_.buffers.at(buffer);
  const kernel::Memory& memory = kernel_.memories[memories_.at(buffer)];
  return {memory.element, memory.elements};
}

int Writer::memory_of(int buffer) {
  const auto [place, is_new] = memories_.try_emplace(buffer);
  if (is_new) {
    const Buffer& source = plan_.buffers.at(buffer);
    place->second = ir_.add_memory({.element = source.type, .constant = source.constant});
    launch_.buffers.push_back(buffer);
  }
  return place->second;
}

int Writer::add_tensor_map(int buffer, TensorMap map, const Exprs& scalars) {
  memory_of(buffer);
  map.buffer = static_cast<int32_t>(std::ranges::find(launch_.buffers, buffer) - launch_.buffers.begin());
  map.first_scalar = static_cast<int32_t>(launch_.arguments.size());
  for (const Expr& scalar : scalars) lower_argument(scalar);
  kernel_.tensor_maps.push_back(std::move(map));
  return static_cast<int>(kernel_.tensor_maps.size()) - 1;
}

Values Writer::values(const Exprs& exprs) {
  Values results;
  for (const Expr& e : exprs) results.push_back(lower(math::expand_math(e)));
  loaded_.clear();
  return results;
}

Expr Writer::wrap(Value value) {
  Expr name = names_.variable(ir_.type(value).element);
  pure_[name] = value;
  return name;
}

Exprs Writer::wrap(const Values& values) {
  Exprs names;
  for (const Value value : values) names.push_back(wrap(value));
  return names;
}

Exprs Writer::wrap_like(const Exprs& like, const Values& values) {
  Exprs names = wrap(values);
  for (size_t i = 0; i < names.size(); ++i) names[i] = cast(like[i].type(), names[i]);
  return names;
}

Expr Writer::bind(Value value, const Expr& extent) {
  Expr name = names_.axis(extent);
  if (!name.is_constant()) pure_[name] = value;
  return name;
}

Exprs Writer::compute(const Exprs& exprs) {
  Exprs names = wrap(values(exprs));
  for (size_t i = 0; i < exprs.size(); ++i)
    names[i] = exprs[i].is_constant() ? exprs[i] : cast(exprs[i].type(), names[i]);
  return names;
}

Expr Writer::compute_index(const Expr& e, const Expr& extent) { return e.is_constant() ? e : bind(value(e), extent); }

Exprs Writer::compute_position(const Expr& flat, const Exprs& shape) {
  Exprs position = delinearize(compute_index(flat, product(shape)), shape);
  for (size_t d = 0; d < shape.size(); ++d) position[d] = compute_index(position[d], shape[d]);
  return position;
}

Expr Writer::load(int buffer, const Expr& address, const Expr& predicate) const {
  if (buffer < kFirstLocalBuffer) return plan_.load(buffer, address, predicate);
  return compiler::load(buffer, kernel_.memories[memories_.at(buffer)].element, {&address, 1}, predicate);
}

void Writer::store(const Stores& stores) {
  struct Ready {
    int memory;
    Value value;
    Access access;
  };
  std::vector<Ready> ready;
  for (const Store& store : stores) {
    if (store.condition.is_false()) continue;
    const Value value = lower(math::expand_math(store.value));
    const Access access =
        lower_access(math::expand_math(store.address), math::expand_math(store.condition), ir_.type(value).lanes);
    ready.push_back({memory_of(store.buffer), ir_.splat(value, access.lanes), access});
  }
  loaded_.clear();
  for (const auto& [memory, value, access] : ready)
    ir_.store(memory, access.position, value, access.mask, access.alignment);
}

void Writer::store(int buffer, const Expr& address, const Expr& value, const Expr& condition) {
  store({{buffer, address, value, condition}});
}

void Writer::prefetch(int buffer, const Expr& address, bool is_for_writing) {
  ir_.append({.op = kernel::Op::Prefetch,
              .memory = memory_of(buffer),
              .attribute = kernel::CacheLevel{2, is_for_writing},
              .operands = {value(address)}});
}

Exprs Writer::fold(const Expr& count, const Exprs& initial, int lanes,
                   FunctionRef<Exprs(const Expr&, const Exprs&)> body, int unroll) {
  if (count.interval().high <= 0) return initial;
  if (count.as_int() == 1) return compute(body(0, initial));
  Values start = values(initial);
  for (Value& value : start) value = ir_.splat(value, std::max(lanes, ir_.type(value).lanes));
  const auto trip = [&](Value counter, const Values& carried) {
    Values next = values(body(bind(counter, count), wrap_like(initial, carried)));
    for (size_t i = 0; i < next.size(); ++i) next[i] = ir_.splat(next[i], ir_.type(carried[i]).lanes);
    return next;
  };
  return wrap_like(initial, ir_.loop(value(count), start, trip, unroll));
}

void Writer::loop(const Expr& count, FunctionRef<void(const Expr&)> body) {
  fold(count, {}, 1, [&](const Expr& i, const Exprs&) {
    body(i);
    return Exprs{};
  });
}

Exprs Writer::repeat(const Exprs& initial, FunctionRef<Expr(const Exprs&)> proceed,
                     FunctionRef<Exprs(const Exprs&)> body) {
  const auto trip = [&](const Values& carried) {
    Values next = values(body(wrap_like(initial, carried)));
    next.insert(next.begin(), value(proceed(wrap_like(initial, next))));
    return next;
  };
  const Values start = values(initial);
  const Value enters = value(proceed(wrap_like(initial, start)));
  return wrap_like(initial,
                   ir_.branch(enters, [&] { return ir_.repeat(start, trip); }, [&]() -> Values { return start; }));
}

void Writer::when(const Expr& condition, FunctionRef<void()> body) {
  if (condition.is_true()) body();
  if (condition.is_constant()) return;
  ir_.branch(value(condition), [&] {
    body();
    return Values{};
  });
}

void Writer::barrier() { ir_.append({.op = kernel::Op::Barrier}); }

}  // namespace isorun::compiler::schedule
