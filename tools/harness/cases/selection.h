#pragma once

#include "tools/harness/cases/case.h"

namespace isorun::tools::harness {

/// Whether `text` fits a pattern in which * stands for any characters and ? for one.
bool matches(std::string_view pattern, std::string_view text);

/// As `matches`, where a pattern with no "/" need only fit the last part of the name.
bool matches_case(std::string_view pattern, std::string_view name);

/// A case must meet one item of each list that is not empty, and no item of `excluded`.
struct Filter {
  /// Patterns, or with no * or ? parts of names.
  std::vector<std::string> names;
  std::vector<std::string> excluded;
  std::vector<std::string> operators;
  std::vector<std::string> tags;

  bool selects(const Case& test) const;
};

inline constexpr int kMaxShards = 1 << 16;

/// Throws a UserError unless `shard`, counted from 1, is one of `count`, and that is at most kMaxShards.
void require_shard(int shard, int count);

/// Which of `count` shards each case belongs to, from 0. Cases that `seconds` lacks count as its mean.
std::vector<int> assign_shards(const std::vector<std::string>& names, const std::map<std::string, double>& seconds,
                               int count);

}  // namespace isorun::tools::harness
