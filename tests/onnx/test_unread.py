"""No attribute or input is dropped in silence."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("LeakyRelu<Alpha = 0.5>(x)", 'attribute "Alpha" is unknown'),
        ("LeakyRelu<alpha = 0.5, alpha = 0.25>(x)", 'attribute "alpha" .*given twice'),
        ("Conv<stride = [2]>(x, x)", 'attribute "stride" is unknown'),
        ("Conv<strides = [2.0]>(x, x)", 'attribute "strides" must be a list of integers'),
        ('Softmax<axis = "last">(x)', 'attribute "axis" must be an integer'),
        ("Relu(x, x)", r'input 1 \("x"\) is more than this operator takes'),
        ("Add(x, x, x)", "more than this operator takes|takes 2"),
    ],
)
def test_what_an_operator_does_not_take_is_refused(isorun, node, message):
    isorun.refuses(f"g (float[1,1,4] x) => (float[] y) {{ y = {node} }}", f'node "y" .*({message})')


def test_a_hint_that_changes_no_result_is_accepted(isorun):
    model = "g (float[3] x) => (float[2] y, int64[2] at) <int64[1] k = {2}> { y, at = TopK<sorted = 0>(x, k) }"
    isorun.gives(model, {"x": np.float32([1, 3, 2])}, np.float32([3, 2]), np.int64([1, 2]))
