"""Models from PyTorch, through torch.export. PyTorch is imported only when one is asked for."""

import io
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

from isorun._errors import InvalidArgument
from isorun._frameworks import _framework


class TorchModel:
    """An exported program, for InferenceSession or compile. It shares its weights with the PyTorch module."""

    def __init__(self, program: Any) -> None:
        self.program = program

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes a .pt2 archive, which isorun reads with no PyTorch."""
        _framework("torch").export.save(self.program, file)

    def _archive(self) -> bytes:
        archive = io.BytesIO()
        self.save(archive)
        return archive.getvalue()

    def _graph_and_weights(self, device: str) -> tuple[bytes, dict[str, Any]]:
        """The weights are where a session on `device` can take them."""
        from isorun._torch_export import serialize_program, weights_of

        return serialize_program(self.program), weights_of(self.program, device)


def from_torch(
    module: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> TorchModel:
    """Exports a `torch.nn.Module` as `torch.export.export` does, or takes a `torch.export.ExportedProgram`.

    The model has an input for each tensor among the arguments. PyTorch decomposes the operators that isorun lacks.
    """
    torch = _framework("torch")
    from isorun._torch_decompositions import with_supported_operators

    args = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    if isinstance(module, torch.export.ExportedProgram):
        if args or kwargs or dynamic_shapes is not None:
            raise InvalidArgument("an ExportedProgram already has the types of its arguments; give no others")
        return TorchModel(with_supported_operators(module))
    if not isinstance(module, torch.nn.Module):
        raise InvalidArgument(f"the model is a {type(module).__name__}; give a torch.nn.Module or an ExportedProgram")
    with torch.no_grad():
        program = torch.export.export(module, args, dict(kwargs or {}), dynamic_shapes=dynamic_shapes, strict=False)
        return TorchModel(with_supported_operators(program))
