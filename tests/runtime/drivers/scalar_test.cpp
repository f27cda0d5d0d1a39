#include <cmath>

#include "base/format.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Value;

constexpr int kThreads = 32;

std::vector<DType> tensor_types() {
  std::vector<DType> types;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (static_cast<DType>(i) != DType::Index) types.push_back(static_cast<DType>(i));
  }
  return types;
}

/// Zeros, extremes, ties and oversize shift counts.
std::vector<Bits> edge_values(DType type) {
  std::vector<Bits> values = {lowest_value(type), highest_value(type)};
  if (is_float(type)) {
    for (const double x : {0.0,       -0.0,  1.0,     -1.0,        0.5,   -0.5, 1.5,       2.5,
                           -2.5,      0.1,   3.0,     -7.3,        1e-20, 1e20, 8388607.5, 4503599627370495.5,
                           1.0000001, 1e-42, -1e-310, std::nan("")}) {
      values.push_back(from_double(type, x));
    }
    values.push_back(highest_value(type) - 1);
    return values;
  }
  for (const int64_t x : std::initializer_list<int64_t>{0,
                                                        1,
                                                        -1,
                                                        2,
                                                        3,
                                                        -7,
                                                        8,
                                                        15,
                                                        16,
                                                        31,
                                                        32,
                                                        33,
                                                        63,
                                                        64,
                                                        100,
                                                        0x7fffffff,
                                                        0x80000000,
                                                        0x100000001,
                                                        0x123456789abcdef1,
                                                        -0x123456789}) {
    values.push_back(from_int(type, x));
  }
  return values;
}

/// Also the limits of other types and the points where they round.
std::vector<Bits> cast_values(DType type) {
  std::vector<Bits> values = edge_values(type);
  for (const double x :
       {0.25,    0.75,    5.0,        6.5,        7.0,     127.5,         128.0,          240.0,   248.0,   255.9,
        256.0,   448.0,   464.0,      465.0,      2049.0,  2051.0,        32768.0,        57344.0, 61440.0, 65504.0,
        65519.0, 65520.0, 16777217.0, 16777219.0, 0x1p31,  0x1p32,        0x1p63,         0x1p64,  0x1p-9,  0x1p-10,
        0x3p-11, 0x1p-17, 0x1p-24,    0x1p-25,    0x3p-25, 0x1.0100001p0, 0x1.00200001p0, 1e39}) {
    values.push_back(from_double(type, x));
    values.push_back(from_double(type, -x));
  }
  // These round twice, and wrongly, on a way through F64.
  for (const int64_t x : {0x4000004000000001, -0x4000004000000001}) values.push_back(from_int(type, x));
  return values;
}

struct Operation {
  ScalarOp op;
  DType result;
};

std::vector<Operation> arithmetic_on(DType type) {
  std::vector<ScalarOp> ops = {Select};
  if (!is_storage_only(type)) {
    ops.push_back(Eq);
    if (type != DType::Bool) ops.insert(ops.end(), {Add, Sub, Mul, Div, Min, Max, Lt, Le, Neg, Abs});
    if (!is_float(type)) ops.insert(ops.end(), {And, Or, Xor});
    if (is_integer(type)) ops.insert(ops.end(), {Rem, Shl, Shr});
    if (is_float(type)) ops.insert(ops.end(), {Sqrt, Floor, RoundEven, MulAdd});
  }
  std::vector<Operation> operations;
  for (const ScalarOp op : ops) operations.push_back({op, op == Eq || op == Lt || op == Le ? DType::Bool : type});
  return operations;
}

/// Operations on operands of one type. One kernel does them all, and stores each result's bytes as a U64.
struct Table {
  DType type;
  int lanes;
  std::vector<Operation> operations;
  /// All first operands, then all second and all third. A Select's condition is the low bit of the case's number.
  Array operands;

  int64_t cases() const { return std::ssize(operands.elements) / 3; }

  void set_operands(const std::vector<Bits>& values, bool all_pairs) {
    const size_t n = values.size();
    const size_t step = size_t{kThreads} * lanes;
    const size_t count = ((all_pairs ? n * n : n) + step - 1) / step * step;
    operands = {type, std::vector<Bits>(3 * count)};
    for (size_t i = 0; i < count; ++i) {
      operands.elements[i] = values[i % n];
      operands.elements[count + i] = values[i / n % n];
      operands.elements[2 * count + i] = values[(i + i / n * 5) % n];
    }
  }

  void build(Builder& b) const {
    const int input = b.add_memory({.element = type});
    const int conditions = b.add_memory({.element = DType::Bool});
    const int output = b.add_memory({.element = DType::U64});
    const Value position = times(b, global_id(b), lanes);
    kernel::Values loaded;
    for (int i = 0; i < 3; ++i) loaded.push_back(b.load(input, plus(b, position, i * cases()), lanes));
    for (int64_t i = 0; i < std::ssize(operations); ++i) {
      const auto [op, result] = operations[i];
      kernel::Values arguments(loaded.begin(), loaded.begin() + arity(op));
      if (op == Select) arguments[0] = b.load(conditions, position, lanes);
      Value value = op == Cast ? b.cast(result, loaded[0]) : b.scalar(op, arguments);
      if (is_float(result)) value = b.bitcast(unsigned_of_size(result), value);
      b.store(output, plus(b, position, i * cases()), b.cast(DType::U64, value));
    }
  }

  bool is_right(Operation operation, Bits actual, Bits a, Bits b, Bits c) const {
    const auto matches = [&](Bits expected) {
      return actual == expected ||
             (std::isnan(to_double(operation.result, expected)) && std::isnan(to_double(operation.result, actual)));
    };
    if (matches(apply(operation.op, operation.result, type, a, b, c))) return true;
    return operation.op == MulAdd && matches(apply(Add, type, type, apply(Mul, type, type, a, b), c));
  }

  /// Vulkan lets a device that does not promise to keep subnormals read or write any of them as zero.
  bool is_right_if_flushed(const Target& target, Operation operation, Bits actual, const std::vector<Bits>& x) const {
    const auto flush = [&](DType of, Bits bits, bool chosen) {
      const bool flushes = chosen && target.architecture == "spirv" && is_float(of) && of != DType::F16 &&
                           !target.has(format("keep-subnormals-{}", bit_width(compute_type(of))));
      const double value = to_double(of, bits);
      return flushes && std::fabs(value) < (of == DType::F64 ? 0x1p-1022 : 0x1p-126) ? from_double(of, value * 0)
                                                                                     : bits;
    };
    for (int chosen = 0; chosen < 8 && operation.op != Select; ++chosen) {
      const Bits a = flush(type, x[0], (chosen & 1) != 0);
      const Bits b = flush(type, x[1], (chosen & 2) != 0);
      const Bits c = flush(type, x[2], (chosen & 4) != 0);
      if (is_right(operation, actual, a, b, c)) return true;
      const Bits expected = apply(operation.op, operation.result, type, a, b, c);
      if (flush(operation.result, actual, true) == flush(operation.result, expected, true)) return true;
    }
    return false;
  }

  /// Reports each operation's first wrong result, and how many there are.
  void check(const Target& target, const Array& output) const {
    for (size_t i = 0; i < operations.size(); ++i) {
      std::string first;
      int wrong = 0;
      for (int64_t j = 0; j < cases(); ++j) {
        const auto [op, result] = operations[i];
        const Bits actual = output.elements[i * cases() + j];
        const std::vector<Bits> x = {op == Select ? j % 2 : operands.elements[j], operands.elements[cases() + j],
                                     operands.elements[2 * cases() + j]};
        if (is_right(operations[i], actual, x[0], x[1], x[2])) continue;
        if (is_right_if_flushed(target, operations[i], actual, x) || wrong++ > 0) continue;
        first =
            format("{} of {}x{} ({}) gives {} {} (bits {:#x}), not {}", to_string(op), to_string(type), lanes,
                   join(std::span(x).first(arity(op)), ", ", [&](Bits bits) { return scalar_to_string(type, bits); }),
                   to_string(result), scalar_to_string(result, actual), actual,
                   scalar_to_string(result, apply(op, result, type, x[0], x[1], x[2])));
      }
      if (wrong > 0) ADD_FAILURE() << first << "; " << wrong << " wrong in all";
    }
  }
};

void check_tables(Rig& rig, const std::vector<Table>& tables) {
  std::vector<kernel::Kernel> kernels;
  for (const Table& table : tables) kernels.push_back(rig.make_kernel(kThreads, [&](Builder& b) { table.build(b); }));
  rig.load(kernels);
  for (int i = 0; i < std::ssize(tables); ++i) {
    const Table& table = tables[i];
    const Array conditions = array_of(DType::Bool, table.cases(), [](int64_t j) { return j % 2; });
    const Array output = filled(DType::U64, table.cases() * std::ssize(table.operations));
    table.check(rig.target(),
                rig.run(i, table.cases() / table.lanes / kernels[i].threads, {table.operands, conditions, output})[2]);
  }
}

/// Vectors and scalars take different instructions on a CPU. A GPU splits most vectors into scalars.
std::vector<int> lane_counts(const Target& target, DType type) {
  if (!target.has_workgroups()) return is_storage_only(type) ? std::vector{8} : std::vector{1, 8};
  return {type == DType::F32 || type == DType::F16 || type == DType::I8 ? 2 : 1};
}

TEST_P(OnDevice, ArithmeticFollowsTheReference) {
  std::vector<Table> tables;
  for (const DType type : tensor_types()) {
    for (const int lanes : lane_counts(target(), type)) {
      tables.push_back({type, lanes, arithmetic_on(type)});
      tables.back().set_operands(edge_values(type), !is_storage_only(type));
    }
  }
  check_tables(*rig_, tables);
}

TEST_P(OnDevice, CastsFollowTheReference) {
  std::vector<Table> tables;
  for (const DType from : tensor_types()) {
    for (const int lanes : lane_counts(target(), from)) {
      Table& table = tables.emplace_back(Table{from, lanes});
      for (const DType to : tensor_types()) {
        // Storage-only types are made from F32 or F64 by code that all devices share, so one device tries every pair.
        const bool shared_path =
            (is_storage_only(to) && !is_float(from)) || (is_storage_only(from) && to != compute_type(from));
        if (!shared_path || target().kind == DeviceKind::Vm) table.operations.push_back({Cast, to});
      }
      table.set_operands(cast_values(from), false);
    }
  }
  check_tables(*rig_, tables);
}

TEST_P(OnDevice, ArgumentsAndConstantsOfEveryTypeKeepTheirValues) {
  const std::vector<DType> types = tensor_types();
  const auto sample = [](DType type) {
    return is_unsigned(type) || type == DType::Bool ? highest_value(type) : from_double(type, -2);
  };
  rig_->load({rig_->make_kernel(1, [&](Builder& b) {
    const int output = b.add_memory({.element = DType::F32});
    int64_t next = 0;
    for (const DType type : types) {
      for (const Value value : {b.add_argument(type), b.constant({type}, sample(type))})
        b.store(output, b.index(next++), b.cast(DType::F32, value));
    }
  })});
  std::vector<Bits> arguments;
  Array expected;
  for (const DType type : types) {
    arguments.push_back(sample(type));
    expected.elements.insert(expected.elements.end(), 2, apply(Cast, DType::F32, type, sample(type)));
  }
  EXPECT_TRUE(same(rig_->run(0, 1, {filled(DType::F32, 2 * std::ssize(types))}, arguments)[0], expected));
}

TEST_P(OnDevice, IdentitiesThatFailOnSpecialValuesAreNotApplied) {
  const std::vector<double> specials = {0.0, -0.0, 1.0, -1.0, HUGE_VAL, -HUGE_VAL, std::nan("")};
  const auto count = std::ssize(specials);
  const Array values = array_of(DType::F32, count, [&](int64_t i) { return specials[i]; });
  // The other operand is each special value as a constant, and then the operand itself.
  const auto each_case = [&](const auto& visit) {
    int64_t row = 0;
    for (const ScalarOp op : {Add, Sub, Mul, Div, Min, Max, Eq, Lt, Le}) {
      for (int64_t other = 0; other <= count; ++other) {
        for (const bool swapped : {false, true}) visit(op, other, swapped, count * row++);
      }
    }
    return count * row;
  };
  int64_t size = 0;
  rig_->load({rig_->make_kernel(1, [&](Builder& b) {
    const Value x = b.load(b.add_memory({}), b.group_id());
    const int output = b.add_memory({});
    size = each_case([&](ScalarOp op, int64_t other, bool swapped, int64_t start) {
      const Value y = other < count ? b.constant({}, values.elements[other]) : x;
      b.store(output, plus(b, b.group_id(), start),
              b.cast(DType::F32, b.scalar(op, {swapped ? y : x, swapped ? x : y})));
    });
  })});
  const Array output = rig_->run(0, count, {values, filled(DType::F32, size)})[1];
  each_case([&](ScalarOp op, int64_t other, bool swapped, int64_t start) {
    for (int64_t i = 0; i < count; ++i) {
      Bits x = values.elements[i];
      Bits y = values.elements[other < count ? other : i];
      if (swapped) std::swap(x, y);
      const DType type = op >= Eq ? DType::Bool : DType::F32;
      const Bits expected = apply(Cast, DType::F32, type, apply(op, type, DType::F32, x, y));
      const Bits actual = output.elements[start + i];
      EXPECT_TRUE(actual == expected ||
                  (std::isnan(to_double(DType::F32, actual)) && std::isnan(to_double(DType::F32, expected))))
          << format("{} of {} and {} gives {}", to_string(op), to_double(DType::F32, x), to_double(DType::F32, y),
                    to_double(DType::F32, actual));
    }
  });
}

TEST_P(OnDevice, ACastThereAndBackRounds) {
  const std::vector<std::pair<DType, DType>> trips = {
      {DType::F64, DType::F32}, {DType::F32, DType::F16}, {DType::I32, DType::F32}, {DType::F32, DType::I32}};
  for (const auto& trip : trips) {
    const DType from = trip.first;
    const DType via = trip.second;
    rig_->load({rig_->make_kernel(1, [&](Builder& b) {
      const int data = b.add_memory({.element = from});
      b.store(data, b.index(0), b.cast(from, b.cast(via, b.load(data, b.index(0)))));
    })});
    const Bits x = from_double(from, is_float(from) ? 3.1 : 16777217);
    EXPECT_TRUE(same(rig_->run(0, 1, {{from, {x}}})[0], {from, {apply(Cast, from, via, apply(Cast, via, from, x))}}));
  }
}

TEST_P(OnDevice, MulAndAddAreNotFused) {
  rig_->load({rig_->make_kernel(1, [](Builder& b) {
    const int data = b.add_memory({});
    const Value x = b.load(data, b.index(0));
    b.store(data, b.index(0), b.scalar(Add, {b.scalar(Mul, {x, x}), b.load(data, b.index(1))}));
  })});
  const Array data = array_of(DType::F32, 2, [](int64_t i) { return i == 0 ? 1 + 0x1p-13 : -1 - 0x1p-12; });
  EXPECT_EQ(rig_->run(0, 1, {data})[0].elements[0], 0);
}

}  // namespace
}  // namespace isorun::compiler::testing
