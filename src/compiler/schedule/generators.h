#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// Adds to `plan` the launches of the first candidate for a group over its buffers.
void add_launches(Group group, const Target& target, Plan& plan);

// Each of these lists up to `most` candidates, the best first, or none for a group that its algorithm does not suit.

Candidates winograd_cpu(const Contraction& group, const Target& target, size_t most);
Candidates dot_gemm_cpu(const Contraction& group, const Target& target, size_t most);
Candidates narrow_weights_cpu(const Contraction& group, const Target& target, size_t most);
Candidates few_columns_cpu(const Contraction& group, const Target& target, size_t most);
Candidates gemm_cpu(const Contraction& group, const Target& target, size_t most);
Candidates rows_gpu(const Rows& group, const Target& target, size_t most);
Candidates narrow_weights_gpu(const Contraction& group, const Target& target, size_t most);
Candidates patch_convolution_gpu(const Contraction& group, const Target& target, size_t most);
Candidates gemm_gpu(const Contraction& group, const Target& target, size_t most);
Candidates chain_gpu(const Chain& group, const Target& target, size_t most);
Candidates attention_gpu(const Attention& group, const Target& target, size_t most);

// Each of these takes any group of its kind, and adds to `plan` the launches that compute it.

void rows_cpu(Rows group, const Target& target, Plan& plan);
void attention_cpu(const Attention& group, const Target& target, Plan& plan);
void cascade_cpu(const Cascade& group, const Target& target, Plan& plan);
void scan(const Scan& group, const Target& target, Plan& plan);
void sort(const Sort& group, const Target& target, Plan& plan);
void scatter(const Scatter& group, const Target& target, Plan& plan);
void serial(const Serial& group, const Target& target, Plan& plan);

/// Part of narrow_weights_gpu: the first of gemm_gpu's tilings, for a second operand that must not be laid out anew.
/// The tilings are for so many `rows`. Their temporaries take no memory unless `applies`, a host value, holds.
void gemm_gpu_as_given(const Contraction& group, const Interval& rows, const Expr& applies, const Target& target,
                       Plan& plan);

/// Part of rows_cpu. False, with the plan as it was, unless the group slides a window.
bool sliding_cpu(Rows& group, const Target& target, Plan& plan);

/// The fusion::CascadeJudge of a target. cascade_cpu takes only a group for which this is above 0.
double cascade_saving_cpu(const Cascade& cascade, const Target& target);

/// The fusion::AttentionFilter of a target.
bool can_fuse_attention_cpu(const Attention& attention);
bool can_fuse_attention_gpu(const Attention& attention, const Expr& probability, const Target& target);

}  // namespace isorun::compiler::schedule
