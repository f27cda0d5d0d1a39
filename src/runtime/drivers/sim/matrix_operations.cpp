#include "runtime/drivers/sim/matrix_operations.h"

namespace isorun::runtime {

using bytecode::MatrixForm;
using bytecode::Opcode;

void MatrixOperations::perform_on_matrices(const Instruction& instruction) {
  switch (instruction.op) {
    case Opcode::MatrixLoad: return each_warp("a matrix_load", [&](int warp) { load_matrices(instruction, warp); });
    case Opcode::MatrixMultiply:
      return each_warp("a matrix_multiply", [&](int warp) { multiply_matrices(instruction, warp); });
    case Opcode::CooperativeMultiply:
      return each_subgroup(instruction, [&](int first) { multiply_cooperatively(instruction, first); });
    case Opcode::WarpgroupMultiply: return warpgroup_multiply(instruction);
    case Opcode::WarpgroupWait: return warpgroup_wait(instruction);
    default: return each_subgroup(instruction, [&](int first) { transfer_cooperatively(instruction, first); });
  }
}

void MatrixOperations::each_warp(const char* operation, FunctionRef<void(int)> visit) const {
  each_team(kWarpSize, operation, "warp", visit);
}

void MatrixOperations::each_subgroup(const Instruction& cooperation, FunctionRef<void(int)> visit) const {
  const MatrixForm form = MatrixForm::of(cooperation.number);
  if (int64_t{cooperation.lanes} * target_.subgroup_size != int64_t{form.rows} * form.columns) {
    memory_.fail(0, format("has a cooperative matrix that does not suit subgroups of {}", target_.subgroup_size));
  }
  each_team(target_.subgroup_size, "a cooperative matrix operation", "subgroup", visit);
}

std::byte* MatrixOperations::element_of(Register place, size_t size, int first, int lanes, int number) const {
  return at(place, size, first + number / lanes, number % lanes);
}

void MatrixOperations::transfer_cooperatively(const Instruction& access, int first) {
  const int64_t start = index(access.a, first);
  const int64_t pitch = index(access.b, first);
  for (int thread = first; thread < first + target_.subgroup_size; ++thread) {
    if (index(access.a, thread) == start && index(access.b, thread) == pitch) continue;
    memory_.fail(thread, format("places a cooperative matrix elsewhere than thread {} does", first));
  }
  const MatrixForm form = MatrixForm::of(access.number);
  const int size = byte_size(access.type);
  const auto lanes = static_cast<int>(access.lanes);
  const uint32_t length = form.by_columns ? form.rows : form.columns;
  staging_.resize(size_t{length} * size);
  for (int line = 0; line < (form.by_columns ? form.columns : form.rows); ++line) {
    const Span span{access.memory, first, sum(start, static_cast<uint64_t>(pitch) * line), length};
    memory_.check_alignment(span, 16 / size);
    const auto held = [&](size_t i) {
      const size_t number = form.by_columns ? i * form.columns + line : size_t{form.columns} * line + i;
      return element_of(access.data, size, first, lanes, static_cast<int>(number));
    };
    // Any thread may hold any element, so the line counts as accessed by two.
    const Span again{span.memory, first + (target_.subgroup_size > 1 ? 1 : 0), span.position, span.count};
    if (access.op == Opcode::CooperativeLoad) {
      memory_.access(Access::Read, span);
      const std::byte* const elements = memory_.access(Access::Read, again);
      for (size_t i = 0; i < length; ++i) copy_element(held(i), elements + i * size, size);
    } else {
      for (size_t i = 0; i < length; ++i) copy_element(&staging_[i * size], held(i), size);
      memory_.write(span, staging_.data());
      memory_.write(again, staging_.data());
    }
  }
}

std::vector<float> MatrixOperations::gather_matrix(Register place, DType type, int first, int count) const {
  std::vector<float> matrix(count);
  for (int i = 0; i < count; ++i) {
    matrix[i] = widen_factor(type, element_of(place, byte_size(type), first, count / target_.subgroup_size, i));
  }
  return matrix;
}

void MatrixOperations::add_sum(const Instruction& multiply, int thread, size_t lane, float sum) {
  std::byte* const result = at(multiply.data, 4, thread, lane);
  std::memmove(result, at(multiply.c, 4, thread, lane), 4);
  accumulate(accumulator_for(multiply.operand_type), sum, result);
}

void MatrixOperations::multiply_cooperatively(const Instruction& multiply, int first) {
  const auto [rows, columns, k, by_columns] = MatrixForm::of(multiply.number);
  std::vector<float> sums(size_t{rows} * columns);
  add_product(gather_matrix(multiply.a, multiply.operand_type, first, rows * k),
              gather_matrix(multiply.b, multiply.operand_type, first, k * columns), k, sums);
  for (int i = 0; i < rows * columns; ++i) {
    const auto lanes = static_cast<int>(multiply.lanes);
    add_sum(multiply, first + i / lanes, i % lanes, sums[i]);
  }
}

void MatrixOperations::load_matrices(const Instruction& load, int warp) {
  const uint32_t size = byte_size(load.type);
  std::array<const std::byte*, kWarpSize> rows{};
  for (uint32_t row = 0; row < load.lanes * size * 2; ++row) {
    const int thread = warp + static_cast<int>(row);
    const Span span{load.memory, thread, index(load.a, thread), 16 / size};
    memory_.check_alignment(span, span.count);
    rows[row] = memory_.access(Access::Read, span);
    // A row goes to several threads, so even its writer must have passed a barrier.
    memory_.access(Access::Read, {span.memory, thread ^ 1, span.position, span.count});
  }
  for (uint32_t lane = 0; lane < load.lanes; ++lane) {
    for (int thread = 0; thread < kWarpSize; ++thread) {
      const MatrixSource source = matrix_source(thread, static_cast<int>(lane * size / 2), load.number == 1);
      copy_element(at(load.data, size, warp + thread, lane),
                   rows[source.row_thread] + ptrdiff_t{2} * source.column + lane * size % 2, size);
    }
  }
}

template <int kLanes>
Fragments<kLanes> MatrixOperations::widen(Register place, DType type, int warp, int half) const {
  Fragments<kLanes> fragments;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int thread = 0; thread < kWarpSize; ++thread) {
      fragments[lane][thread] =
          widen_factor(type, at(place, byte_size(type), warp + thread, is_byte(type) ? 2 * lane + half : lane));
    }
  }
  return fragments;
}

void MatrixOperations::multiply_matrices(const Instruction& multiply, int warp) {
  const DType type = multiply.operand_type;
  Fragments<4> sums = {};
  for (int half = 0; half < (is_byte(type) ? 2 : 1); ++half) {
    multiply_fragments(widen<8>(multiply.a, type, warp, half),
                       widen<4>(multiply.b, is_byte(type) ? DType::I8 : type, warp, half), sums);
  }
  for (int i = 0; i < 4 * kWarpSize; ++i)
    add_sum(multiply, warp + i % kWarpSize, i / kWarpSize, sums[i / kWarpSize][i % kWarpSize]);
}

void MatrixOperations::each_warpgroup(FunctionRef<void(int)> visit) const {
  each_team(kWarpgroupThreads, "a warpgroup operation", "warpgroup", visit);
}

void MatrixOperations::warpgroup_multiply(const Instruction& multiply) {
  const auto form = bytecode::WarpgroupForm::of(multiply.number);
  const auto starts_of = [&](int thread) {
    return std::array{form.has_first_in_registers ? 0 : index(multiply.a, thread), index(multiply.b, thread)};
  };
  each_warpgroup([&](int team) {
    std::vector<uint16_t> fragments(form.has_first_in_registers ? kWarpgroupThreads * form.k_bytes / 4 : 0);
    for (size_t i = 0; i < fragments.size(); ++i) {
      std::memcpy(&fragments[i],
                  at(multiply.a, 2, team + static_cast<int>(i % kWarpgroupThreads), i / kWarpgroupThreads), 2);
    }
    for (int thread = team; thread < team + kWarpgroupThreads; ++thread) {
      if (starts_of(thread) != starts_of(team))
        memory_.fail(thread, "gives a warpgroup_multiply other positions than its warpgroup does");
    }
    const std::vector<float> sums = wgmma_.multiply(
        team, {multiply.memory, starts_of(team), multiply.operand_type, form, fragments}, multiply.lanes);
    for (size_t i = 0; i < sums.size(); ++i)
      add_sum(multiply, team + static_cast<int>(i % kWarpgroupThreads), i / kWarpgroupThreads, sums[i]);
  });
}

void MatrixOperations::warpgroup_wait(const Instruction& wait) {
  const size_t size = byte_size(wait.type);
  each_warpgroup([&](int team) {
    wgmma_.wait(team, wait.number);
    for (size_t lane = 0; lane < wait.lanes; ++lane)
      std::memmove(at(wait.data, size, team, lane), at(wait.a, size, team, lane), kWarpgroupThreads * size);
  });
}

}  // namespace isorun::runtime
