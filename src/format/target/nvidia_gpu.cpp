#include "format/target/nvidia_gpu.h"

#include <algorithm>

#include "format/target/matrix_instructions.h"

namespace isorun {
namespace {

struct Profile {
  std::string_view name;
  /// Ten times the major compute capability plus the minor.
  int capability;
  /// Those of a typical card.
  int multiprocessors;
  int64_t l2_bytes;
  /// The least of all cards that run the profile.
  int64_t shared_bytes;
};

/// In ascending order. A profile's name is also a feature, which is how a module says what GPU it needs.
constexpr Profile kProfiles[] = {
    {"sm_75", 75, 40, 4 << 20, 64 << 10},
    {"sm_80", 80, 108, 40 << 20, 99 << 10},
    {"sm_90", 90, 132, 50 << 20, 99 << 10},
    {"sm_90a", 90, 132, 50 << 20, 227 << 10},
};

bool runs_on(const Profile& profile, int capability) {
  return profile.name.ends_with('a') ? capability == profile.capability : capability >= profile.capability;
}

Target make_target(const Profile& profile) {
  Target target{.kind = DeviceKind::Cuda,
                .name = std::string(profile.name),
                .architecture = std::string(profile.name),
                .index_type = DType::I32,
                .compute_units = profile.multiprocessors,
                .vector_bytes = 16,
                .l2_bytes = profile.l2_bytes,
                .max_threads = 1024,
                .subgroup_size = 32,
                .shared_bytes = profile.shared_bytes};
  std::vector features = {feature::kInt64, feature::kFloat64, feature::kFloat16, feature::kSmallInts,
                          feature::kSubgroupShuffle};
  if (profile.capability >= 80) features.insert(features.end(), {feature::kAsyncCopy, feature::kWarpMatrix});
  if (profile.capability >= 90) features.push_back(feature::kGridDependency);
  if (profile.name == "sm_90a") features.insert(features.end(), {feature::kWgmma, feature::kTensorCopy});
  for (const Profile* earlier = kProfiles; earlier <= &profile; ++earlier) features.push_back(earlier->name);
  std::ranges::sort(features);
  target.features.assign(features.begin(), features.end());
  return target;
}

}  // namespace

std::vector<Target> nvidia_profiles() {
  std::vector<Target> targets;
  for (const Profile& profile : kProfiles) targets.push_back(make_target(profile));
  return targets;
}

std::optional<Target> best_nvidia_profile(int capability) {
  const Profile* best = nullptr;
  for (const Profile& profile : kProfiles) best = runs_on(profile, capability) ? &profile : best;
  return best == nullptr ? std::nullopt : std::optional(make_target(*best));
}

}  // namespace isorun
