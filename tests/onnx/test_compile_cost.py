"""Compiling costs no more than the model is long. The tests count the compiler's steps, which no machine changes."""

import json

import deep_graphs
import numpy as np
import pytest

MOST_GROWTH = 13


def steps(isorun, model, target):
    command = ["compile", isorun.save(model), "-t", target, "-o", isorun.folder / "out.isorun", "--json", "-"]
    process = isorun.command(*command, "--no-cache")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["compile_steps"]


@pytest.mark.parametrize("name", [name for name in deep_graphs.PATTERNS if name != "nested_loops"])
def test_ten_times_a_pattern_costs_about_ten_times_as_much(isorun, name):
    small, large = (steps(isorun, deep_graphs.PATTERNS[name](size), "vm") for size in (100, 1000))
    assert 5 * small < large < MOST_GROWTH * small


def test_a_nest_of_loops_costs_little_more_than_as_many_small_nests(isorun):
    """Each level is a use of all that its body reads, so the cost of a level grows with the levels within it."""
    small, large = (steps(isorun, deep_graphs.nested_loops(depth), "vm") for depth in (3, 30))
    assert large < 3 * 10 * small


@pytest.mark.parametrize(
    ("seed", "target"),
    [
        (0, "vm"),
        (1, "vulkan:android"),
        *[
            pytest.param(seed, target, marks=pytest.mark.long)
            for seed in range(2, 6)
            for target in ("cpu", "cuda:sm_90a", "vm")
        ],
    ],
)
def test_ten_times_a_random_chain_costs_about_ten_times_as_much(isorun, seed, target):
    small, large = (steps(isorun, deep_graphs.chain(deep_graphs.STEPS, depth, seed), target) for depth in (90, 900))
    assert 5 * small < large < MOST_GROWTH * small


def inputs_for(model, random, batch, length):
    """An open size that only one input has is drawn; one that is broadcast against the batch is 1."""

    def shape(dimensions):
        known = {"batch": batch, "length": length, "past": 2}
        sizes = [known.get(size.dim_param, size.dim_value or int(random.integers(4, 9))) for size in dimensions]
        return sizes if dimensions[0].dim_param == "batch" else [1, *sizes[1:]]

    return {x.name: random.normal(size=shape(x.type.tensor_type.shape.dim)).astype("f4") for x in model.graph.input}


@pytest.mark.parametrize("seed", range(4))
def test_deep_chains_give_the_right_values(isorun, seed):
    model = deep_graphs.chain(deep_graphs.STEPS, 27, seed)
    random = np.random.default_rng(seed)
    isorun.agrees_with_onnxruntime(model, *[inputs_for(model, random, *sizes) for sizes in ((2, 7), (1, 1), (3, 2))])


@pytest.mark.parametrize("step", deep_graphs.STEPS, ids=lambda step: step.__name__)
def test_a_repeated_step_gives_the_right_values(isorun, step):
    model = deep_graphs.chain([step], 30)
    random = np.random.default_rng(0)
    isorun.agrees_with_onnxruntime(model, *[inputs_for(model, random, *sizes) for sizes in ((2, 7), (1, 1))])


def test_nested_loops_give_the_right_values(isorun, floats):
    isorun.agrees_with_onnxruntime(
        deep_graphs.nested_loops(5), *[{"v1": np.int64(n), "v2": floats(2, 8)} for n in (0, 2)]
    )
