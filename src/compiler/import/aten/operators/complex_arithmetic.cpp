#include "compiler/import/aten/complex.h"
#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::aten {
namespace {

using ops::Complex;
using ops::complex_product;

/// Real tensors and numbers among the arguments get an imaginary part of zero. A real result takes the real part.
Tensor compute_complex(Context& c, Names names, FunctionRef<Complex(const std::vector<Complex>&)> function) {
  return map_elements(c, names, [&](const Exprs& elements) {
    std::vector<Complex> operands;
    for (const std::string_view name : names) {
      const Expr& element = elements[operands.size()];
      operands.push_back(c.is_complex(name) ? unpack_complex(element)
                                            : Complex{cast(DType::F32, element), constant(DType::F32, 0)});
    }
    const Complex result = function(operands);
    return c.declared().is_complex ? pack_complex(result) : convert_element(c.type(), result.real);
  });
}

Lower of_one_complex(Complex (*function)(const Complex&)) {
  return [=](Context& c) { return compute_complex(c, {"self"}, [&](const auto& z) { return function(z[0]); }); };
}

Lower of_two_complex(Complex (*function)(const Complex&, const Complex&), std::string_view first = "self",
                     std::string_view second = "other") {
  return [=](Context& c) {
    return compute_complex(c, {first, second}, [&](const auto& z) { return function(z[0], z[1]); });
  };
}

Complex only_real(const Expr& x) { return {x, ops::like(x, 0)}; }
Complex on_circle(const Expr& radius, const Expr& angle) {
  return {radius * math::cos(angle), radius * math::sin(angle)};
}

Expr magnitude_of(const Complex& z) { return hypotenuse(z.real, z.imaginary); }

Complex complex_quotient(const Complex& x, const Complex& y) {
  const Expr size = magnitude_of(y);
  const Complex turned = complex_product(x, {y.real / size, -y.imaginary / size});
  return {turned.real / size, turned.imaginary / size};
}

Tensor conjugated(Builder& b, const Tensor& x) {
  ops::require_type(x, DType::I64, "a complex tensor");
  return ops::unary(b, x,
                    [](const Expr& e) { return pack_complex({unpack_complex(e).real, -unpack_complex(e).imaginary}); });
}

Lower part_view(Expr Complex::* part) {
  return [=](Context& c) {
    if (!c.is_complex("self")) return c.value("self");
    Builder& b = c.b;
    const auto write = [&b, part](const Tensor& base, const Tensor& parts) {
      return ops::elementwise(b, {base, parts}, [&](const Exprs& e) {
        Complex z = unpack_complex(e[0]);
        z.*part = e[1];
        return pack_complex(z);
      });
    };
    return c.view("self", {[&b, part](const Tensor& base) {
                             return ops::unary(b, base, [&](const Expr& e) { return unpack_complex(e).*part; });
                           },
                           write});
  };
}

Lower converting_view(Tensor (*read)(Builder&, const Tensor&), Tensor (*write)(Builder&, const Tensor&)) {
  return [=](Context& c) {
    return c.view("self", {[&b = c.b, read](const Tensor& base) { return read(b, base); },
                           [&b = c.b, write](const Tensor&, const Tensor& part) { return write(b, part); }});
  };
}

Results convert_complex(Context& c) {
  c.ignore("other");
  const bool copies = c.flag("copy") || c.node.target == "aten._to_copy.default";
  if (!copies && c.is_complex("self") && c.declared().is_complex) return c.value("self");
  if (c.type() == DType::Bool) user_error("it is not supported for complex numbers");
  return of_one_complex([](const Complex& z) { return z; })(c);
}

}  // namespace

void add_complex_arithmetic_operators(Registry& registry) {
  registry.add_complex("view_as_real", converting_view(to_pairs, from_pairs));
  registry.add_complex("view_as_complex", converting_view(from_pairs, to_pairs));
  registry.add_complex("conj _conj", converting_view(conjugated, conjugated));
  registry.add_complex("real", part_view(&Complex::real));
  registry.add_complex("imag", part_view(&Complex::imaginary));
  registry.add_complex("_to_copy type_as to.dtype,dtype_layout,device,other", convert_complex);
  registry.add_complex(
      "complex",
      of_two_complex([](const Complex& x, const Complex& y) { return Complex{x.real, y.real}; }, "real", "imag"));
  registry.add_complex(
      "polar",
      of_two_complex([](const Complex& x, const Complex& y) { return on_circle(x.real, y.real); }, "abs", "angle"));
  registry.add_complex("abs", of_one_complex([](const Complex& z) { return only_real(magnitude_of(z)); }));
  registry.add_complex("angle",
                       of_one_complex([](const Complex& z) { return only_real(math::atan2(z.imaginary, z.real)); }));
  registry.add_complex("neg", of_one_complex([](const Complex& z) { return Complex{-z.real, -z.imaginary}; }));
  registry.add_complex("exp",
                       of_one_complex([](const Complex& z) { return on_circle(math::exp(z.real), z.imaginary); }));
  registry.add_complex("add.Tensor,Scalar", of_two_complex([](const Complex& x, const Complex& y) {
                         return Complex{x.real + y.real, x.imaginary + y.imaginary};
                       }));
  registry.add_complex("sub.Tensor,Scalar", of_two_complex([](const Complex& x, const Complex& y) {
                         return Complex{x.real - y.real, x.imaginary - y.imaginary};
                       }));
  registry.add_complex("mul.Tensor,Scalar", of_two_complex(complex_product));
  registry.add_complex("div.Tensor,Scalar", of_two_complex(complex_quotient));
  registry.add("real conj", [](Context& c) { return c.value("self"); });
}

}  // namespace isorun::compiler::import::aten
