#pragma once

#include <unordered_map>

#include <map>
#include "compiler/fusion/steps.h"
#include "compiler/host/stored_sizes.h"
#include "compiler/ir/tensor/constant.h"
#include "compiler/schedule/plan.h"
#include "format/module/module.h"

namespace isorun::compiler::host {

/// A module's weights, each stored once however many functions and targets use it.
class WeightTable {
 public:
  explicit WeightTable(std::vector<module::Weight>& weights) : weights_(weights) {}

  int32_t add(const tensor::ConstantPtr& data);
  /// The recipes over parameters that have been added since the last call, by place.
  std::map<int32_t, tensor::ConstantPtr> take_computed() { return std::exchange(computed_, {}); }

 private:
  std::vector<module::Weight>& weights_;
  std::map<int32_t, tensor::ConstantPtr> computed_;
  std::unordered_map<Hash, int32_t, HashHasher> places_;
};

/// The elements of a constant buffer of `plan`, which is that of `step`.
tensor::ConstantPtr constant_in(const tensor::Function& function, const fusion::Step& step, const schedule::Plan& plan,
                                int buffer);

/// One target's kernels, with equal groups scheduled once and equal kernels kept once.
class KernelTable {
 public:
  struct Entry {
    schedule::Plan plan;
    /// For each launch of the plan, a place in `kernels()`.
    std::vector<int32_t> kernels;
    /// For each launch, the host values that it reads from memory. See read_sizes_from_memory.
    std::vector<Exprs> stored_sizes;
    Expr flops;
    Expr bytes;
  };

  using Scheduler = std::function<schedule::Plan(const group::Group&)>;

  /// `log`, if given, receives each new group.
  KernelTable(const Target& target, Scheduler scheduler, std::string* log)
      : target_(target), scheduler_(std::move(scheduler)), log_(log) {}

  const Target& target() const { return target_; }
  /// The entry lasts as long as the table.
  const Entry& add(const group::Group& group, Sizes sizes = Sizes::AsArguments);
  /// Legalised.
  const std::vector<kernel::Kernel>& kernels() const { return kernels_; }

 private:
  const Entry& schedule_once(const group::Group& group, Sizes sizes);

  const Target& target_;
  Scheduler scheduler_;
  std::string* log_;
  std::unordered_map<Hash, Entry, HashHasher> entries_;
  /// In terms of size parameters.
  std::unordered_map<Hash, Entry, HashHasher> scheduled_;
  std::unordered_map<Hash, int32_t, HashHasher> places_;
  std::vector<kernel::Kernel> kernels_;
};

}  // namespace isorun::compiler::host
