#pragma once

#include "compiler/ops/dimensions.h"

/// Support vector machines, as libsvm defines them. Samples are rows. Classes are compared in pairs, in the order
/// (0, 1), (0, 2), ... (1, 2), ...
namespace isorun::compiler::ops {

struct SvmKernel {
  enum class Kind : uint8_t { Linear, Polynomial, Radial, Sigmoid };

  Kind kind = Kind::Linear;
  double gamma = 0;
  double offset = 0;
  double degree = 0;
};

/// [samples, vectors]: the kernel of each row of `x` and each row of `vectors`.
Tensor svm_similarities(Builder& b, const Tensor& x, const Tensor& vectors, const SvmKernel& kernel);

/// [samples, pairs]: positive where the first class of a pair wins. `owners` has the class of each vector, and
/// `coefficients`, [classes - 1, vectors], its weight against each other class.
Tensor svm_margins(Builder& b, const Tensor& similarities, const Tensor& owners, const Tensor& coefficients,
                   int64_t classes);

/// [samples, classes]: how many pairs each class wins.
Tensor svm_votes(Builder& b, const Tensor& margins, int64_t classes);

/// [samples, classes]: the distribution that best fits `chances`, which has for each pair the chance of its first
/// class. This is the second method of Wu, Lin and Weng, with libsvm's rule for when to stop.
Tensor couple_pairs(Builder& b, const Tensor& chances, int64_t classes);

}  // namespace isorun::compiler::ops
