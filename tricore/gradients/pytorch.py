"""`tc.torch_function`: a function of fields as a function of PyTorch's tensors, which autograd can differentiate."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tricore.errors import TricoreError
from tricore.gradients.arguments import Copies, leaves, mapped
from tricore.gradients.transformations import vjp
from tricore.grid.field import Field
from tricore.language.tables import table
from tricore_instrumentation.extras import require


def torch_function(
    function: Callable[..., Any], *like: Field | None, memory: float | None = None
) -> Callable[..., Any]:
    """Wrap a function in a `torch.autograd.Function`, so that a network can feed a simulation, or be fed by one.

    Parameters
    ----------
    function, memory
        As for `vjp`.
    like
        For each argument, a field whose grid, shape and walls it takes; or None if it is a number or an array.

    Returns
    -------
    A function that takes a tensor for each argument, and returns one for each output. Tensors hold the global values,
    on every rank, and travel through the host's memory.

    Raises
    ------
    TricoreError
        If PyTorch is missing: it comes with the extra "torch".

    Examples
    --------
    >>> simulate = torch_function(temperatures, k)
    >>> loss = ((simulate(network(x)) - observed) ** 2).sum()
    >>> loss.backward()
    """
    require("torch", "tc.torch_function")
    torch: Any = import_module("torch")

    class Simulation(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, shapes: list[Any], *tensors: Any) -> tuple[Any, ...]:
            arguments = list(map(_argument, Copies(like).arguments, tensors))
            chosen = [k for k, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed]

            def of_chosen(*active: Any) -> Any:
                given = dict(zip(chosen, active, strict=True))
                return function(*(given.get(k, x) for k, x in enumerate(arguments)))

            outputs, context.pullback = vjp(of_chosen, *(arguments[k] for k in chosen), memory=memory)
            context.chosen, context.inputs = chosen, [(t.dtype, t.device) for t in tensors]
            context.shape = mapped(lambda _: None, outputs)
            shapes.append(context.shape)
            return tuple(torch.as_tensor(np.array(x), device=tensors[0].device) for x in leaves(outputs))

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, *weights: Any) -> tuple[Any, ...]:
            given = (_on_host(weight) for weight in weights)
            gradients = context.pullback(mapped(lambda _: next(given), context.shape))
            found: list[Any] = [None] * len(context.inputs)
            for k, gradient in zip(context.chosen, gradients, strict=True):
                dtype, device = context.inputs[k]
                found[k] = torch.as_tensor(np.array(gradient), dtype=dtype, device=device)
            return None, *found

    def on_tensors(*arguments: Any) -> Any:
        if len(arguments) != len(like):
            raise TricoreError(f"This function takes {len(like)} tensor(s), but was given {len(arguments)}.")
        tensors = [x if torch.is_tensor(x) else torch.as_tensor(np.asarray(x)) for x in arguments]
        shapes: list[Any] = []
        outputs = iter(Simulation.apply(shapes, *tensors))
        return mapped(lambda _: next(outputs), shapes[0])

    return on_tensors


def _on_host(tensor: Any) -> Any:
    values = tensor.detach().cpu().resolve_conj().numpy()
    return values if values.ndim else values.item()


def _argument(field: Field | None, tensor: Any) -> Any:
    values = _on_host(tensor)
    if field is None:
        return table(values) if np.ndim(values) else values
    field.set(values)
    return field
