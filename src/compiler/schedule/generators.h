#pragma once

#include "compiler/schedule/plan.h"

/// Each generator adds to `plan` the launches that compute `group`. One that returns false has left the plan as it was,
/// and a more general one takes over.
namespace isorun::compiler::schedule {

/// Chooses among the others.
void add_launches(Group group, const Target& target, Plan& plan);

void rows_cpu(Group group, const Target& target, Plan& plan);
bool sliding_cpu(Group& group, const Target& target, Plan& plan);
void rows_gpu(Group group, const Target& target, Plan& plan);
bool contract_cpu(const Group& group, const Target& target, Plan& plan);
bool few_columns_cpu(const Group& group, const Target& target, Plan& plan);
bool integer_cpu(const Group& group, const Target& target, Plan& plan);
bool narrow_weights_cpu(const Group& group, const Target& target, Plan& plan);
bool winograd_cpu(const Group& group, const Target& target, Plan& plan);
bool contract_gpu(const Group& group, const Target& target, Plan& plan);
void attention_cpu(const Group& group, const Target& target, Plan& plan);
void attention_gpu(const Group& group, const Target& target, Plan& plan);

void scan(const Group& group, const Target& target, Plan& plan);
void sort(const Group& group, const Target& target, Plan& plan);
void scatter(const Group& group, const Target& target, Plan& plan);
void serial(const Group& group, const Target& target, Plan& plan);

/// Whether those for attention take these factors and sizes, which are those of fusion::AttentionFilter.
bool can_fuse_attention_cpu(const Exprs& factors, const Expr& key_size, const Expr& value_size);
bool can_fuse_attention_gpu(const Exprs& factors, const Expr& key_size, const Expr& value_size, const Target& target);

}  // namespace isorun::compiler::schedule
