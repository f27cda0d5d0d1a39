"""Writes the small cases in `cases/`, with which the quick tests need no PyTorch: `make_cases.py [NAME]...`

Each is a .pt2 as this release of PyTorch saves it, with eager PyTorch's results, in a folder named after the release.
"""

import copy
import shutil
import sys
from pathlib import Path

import torch
from onnx import numpy_helper
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

HERE = Path(__file__).resolve().parent


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.AdaptiveAvgPool2d(2),
        ).to(memory_format=torch.channels_last)
        self.features[1].running_mean.normal_()
        self.head = nn.Linear(16, 5)

    def forward(self, image):
        features = self.features(image).flatten(1)
        return {"logits": self.head(features), "features": features * torch.tensor(0.5)}


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.qkv = nn.Embedding(11, 8), nn.LayerNorm(8), nn.Linear(8, 24)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.embedding(tokens)
        with torch.no_grad():
            x += torch.arange(tokens.shape[1])[:, None].sin()
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(functional.gelu(mixed.transpose(1, 2).reshape(x.shape)))[:, -1].log_softmax(-1)


class State(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(3, 4))
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64), persistent=False)

    def forward(self, x):
        self.rows.index_copy_(0, self.count % 3, x[None])
        self.count += 1
        return self.rows.sum(0)


class Views(nn.Module):
    def forward(self, x):
        y = x + 1
        row, column = y[1], y.T[2]
        y[:, ::2] *= 2
        row.neg_()
        y.diagonal().add_(10)
        # The first of these is a copy, and the second a view.
        y.T.reshape(-1).zero_()
        y.reshape(-1)[5:7] = 0.5
        y.as_strided((2, 2), (5, 1), 1).sub_(3)
        y[y > 11] = -1
        return y, row, column


class Control(nn.Module):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        trips, y = torch.while_loop(lambda n, y: y.abs().sum() < 50, lambda n, y: (n + 1, y * 2), (torch.tensor(0), y))
        total, rows = scan(lambda total, row: (total + row, total * row), torch.ones(3), y)
        return trips, total, rows, x[x > 0]


class Guarded(nn.Module):
    def forward(self, x, pairs):
        if x.shape[0] % 4 == 0:
            return x.view(-1, 4).sum(1), pairs.view(-1, 2).sum(1)
        return x, pairs


def randn(*shapes):
    return [(torch.randn(shape),) for shape in shapes]


def cases():
    """For each: the module, the inputs of its runs, its dynamic sizes, and whether it is decomposed to Core ATen."""
    sized = ({0: Dim("batch", max=64), 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    images = randn((2, 3, 8, 10), (1, 3, 14, 6))
    tokens = [(torch.randint(11, shape),) for shape in ((2, 5), (1, 1), (3, 9))]
    text = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    return {
        "classifier": (Classifier(), images, sized, False),
        "classifier_core": (Classifier(), images, sized, True),
        "decoder": (Decoder(), tokens, text, False),
        "decoder_core": (Decoder(), tokens, text, True),
        "state": (State(), randn(4), None, False),
        "state_core": (State(), randn(4), None, True),
        "views": (Views(), randn((3, 4)), None, False),
        "control": (Control(), [(torch.rand(4, 3),), (torch.randn(6, 3) - 1,)], ({0: Dim.DYNAMIC},), False),
        "guarded": (
            Guarded(),
            [(torch.randn(8), torch.randn(6)), (torch.randn(12), torch.randn(10))],
            ({0: Dim.DYNAMIC}, {0: 2 * Dim("half", min=3, max=8)}),
            False,
        ),
    }


def without_private_paths(program):
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            own = [line for line in node.meta.get("stack_trace", "").splitlines() if str(HERE) in line]
            node.meta["stack_trace"] = "\n".join(own).replace(f"{HERE}/", "")
            for key in "from_node", "nn_module_stack", "source_fn_stack", "torch_fn":
                node.meta.pop(key, None)
    return program


@torch.no_grad()
def write_case(folder, module, runs, dynamic_shapes, decomposes):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    program = torch.export.export(copy.deepcopy(module.eval()), runs[0], dynamic_shapes=dynamic_shapes)
    torch.export.save(
        without_private_paths(program.run_decompositions() if decomposes else program), folder / "model.pt2"
    )
    for number, inputs in enumerate(runs):
        (data := folder / f"test_data_set_{number}").mkdir()
        for kind, tensors in ("input", inputs), ("output", pytree.tree_leaves(module(*inputs))):
            for place, tensor in enumerate(tensors):
                (data / f"{kind}_{place}.pb").write_bytes(numpy_helper.from_array(tensor.numpy()).SerializeToString())


if __name__ == "__main__":
    torch.manual_seed(0)
    release = "torch_" + "_".join(torch.__version__.split(".")[:2])
    for name, case in cases().items():
        if name in (sys.argv[1:] or [name]):
            write_case(HERE / "cases" / release / name, *case)
