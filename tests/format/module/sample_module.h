#pragma once

#include <algorithm>

#include "format/module/module.h"
#include "support/files.h"

namespace isorun::test {

/// A valid module in which few fields have their default value. Its second weight is `weight_size` bytes of 7.
inline module::Module sample_module(size_t weight_size = 100) {
  using module::HostOp;
  const module::Function function = {.name = "main",
                                     .inputs = {{"x", DType::U8, {{-1, "n", 1}, {3}}, 0, 0, {1, 3}}},
                                     .outputs = {{"y", DType::F16, {{2}}, 1}},
                                     .scalars = {1, 0, ~Bits{0}},
                                     .buffer_count = 2,
                                     .guard = {{HostOp::Scalar, ScalarOp::Lt, DType::Bool, DType::Index, {2, 0, 1}}},
                                     .applies = 2,
                                     .body = {{.op = HostOp::Weight, .a = {1, 1}},
                                              {.op = HostOp::Launch, .a = {0}},
                                              {.op = HostOp::Check, .a = {0, 0}}},
                                     .launches = {{0, 1, {0, 1}, {2}, 1, 2, {0}}},
                                     .messages = {"too {}"},
                                     .arena_bytes = 640};
  const Target target = {DeviceKind::Cuda, "sm_80", "ptx", {"a", "b"}, DType::I32, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const module::KernelInfo copier{"c", 0, 128, 0, {false}, 6, false, {{0, 2, 0, {64, 128}, {{-1, -2, 3}}}}};
  const auto sevens = [](std::span<std::byte> out) { std::ranges::fill(out, std::byte{7}); };
  return {
      .executables = {{target, {{bytes_of("code")}, {{"k", 0, 128, 512, {false, true}, 1, true}, copier}}, {function}}},
      .weights = {{{1, 2}, 3, bytes_of("abc")}, {{3, 4}, weight_size, {}, sevens}, {}},
      .variables = {{"state", DType::U8, {3}, 0}},
      .origins = {{"fc1", "MatMul"}},
      .metadata = {{"producer", "test"}}};
}

}  // namespace isorun::test
