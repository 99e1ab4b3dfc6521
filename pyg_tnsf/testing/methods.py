"""Checks of a model's methods, one at a time."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.engine.steps import step_of
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.loader.inputs import Inputs
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.nn.node_state import NodeState
from pyg_tnsf.testing.blame import blaming, require
from pyg_tnsf.utils.nested import map_tensors

_NEW_KEYS = np.array([-77, 2**40])


@torch.no_grad()
def check_methods(stream: Stream) -> None:
    """The stream's model has just been set up, and has no event in memory."""
    model, log = stream.model.eval(), stream.log
    blank = _state(model)
    with blaming(model, "update_state", "on a step of events"):
        _check_steps(stream)
    t = log.t[-1] + np.array([1.0, 1.0, 30.0])
    # The last row asks about a type that training never saw.
    edge_type = np.array([0, 1, log.profile.num_types + 1]) if log.typed else None
    ends = np.array([[0], [1], [2]]), np.arange(12).reshape(3, 4)
    queries = Queries(*ends, t, log.visible(t), edge_type)
    with blaming(model, "encode", "on known nodes"):
        _check_scoring(stream, queries)
    with blaming(model, "encode", "on nodes that training never saw"):
        _check_new_nodes(stream, queries)
    with blaming(model, "reset_state", "after some steps"):
        model.reset_state()
    for name, value in _state(model).items():
        is_blank = name not in blank or _extends(value, blank[name])
        require(is_blank, model, "reset_state", f"leaves earlier events in {name}")


def _check_steps(stream: Stream) -> None:
    model, log = stream.model, stream.log
    for start in range(0, len(log), stream.step_size):
        step = step_of(log, start, min(start + stream.step_size, len(log)), stream.needs)
        before = _state(model)
        model.update_state(step)
        after, buffers = _state(model), model.state_dict().keys() - dict(model.named_parameters())
        for name in _changed(before, after):
            is_kept = name in buffers or (name in before and _extends(after[name], before[name]))
            require(is_kept, model, "update_state", f"changes {name}, which is not a saved buffer")
        for prefix, module in model.named_modules():
            for name in module.fills if isinstance(module, NodeState) else ():
                old, new = (state[f"{prefix}.{name}".lstrip(".")] for state in (before, after))
                others = ~torch.isin(torch.arange(len(old)), step.n_id)
                problem = f"changes rows of {prefix}.{name} whose nodes are not in the step"
                require(
                    _equal(old[others], new[: len(old)][others]), model, "update_state", problem
                )


def _check_scoring(stream: Stream, queries: Queries) -> None:
    model, lookup = stream.model, Lookup(stream.log, stream.needs)
    inputs = lookup(queries)
    for training in (True, False):
        model.train(training)
        whole = _stages(model, inputs)
    for method, first in whole.items():
        repeats = all(map(_equal, first, _stages(model, inputs)[method]))
        require(repeats, model, method, "gives another result each time in eval mode")
    alone = _stages(model, lookup(queries.rows(slice(2, 3))._replace(dst=queries.dst[2:, 3:])))
    for method, parts in alone.items():
        is_same = all(_close(a[0, 0], b[2, 3]) for a, b in zip(parts, whole[method], strict=True))
        require(is_same, model, method, "gives a result that depends on the other rows of a batch")
    (logits,), (scores,) = whole["decode"], whole["calibrate"]
    keeps_order = (scores.gather(1, logits.argsort(dim=1)).diff(dim=1) >= -1e-6).all()
    require(keeps_order, model, "calibrate", "changes the order of a source's candidates")


def _check_new_nodes(stream: Stream, queries: Queries) -> None:
    """A new node's index depends on the order of arrival, so only its key may count."""
    model, lookup, count = stream.model, Lookup(stream.log, stream.needs), len(stream.log.x)
    first, second = (
        _stages(model, lookup(queries._replace(dst=queries.dst * 0 + count + i), keys))["encode"]
        for i, keys in enumerate((_NEW_KEYS, _NEW_KEYS[::-1]))
    )
    problem = "depends on a new node's index, which the order of arrival decides; use nodes.key"
    require(all(map(_close, first, second)), model, "encode", problem)


def _stages(model: LinkModel, inputs: Inputs) -> dict[str, list[Tensor]]:
    """By method, its tensors for each pair, `[Q, C, ...]`. It checks each call."""
    count, shape = len(inputs.nodes.node), inputs.dst.shape

    def call(
        method: str, run: Callable[[], Any], leading: tuple[int, ...], extra: int | None
    ) -> Any:
        before, result = _state(model), run()
        for name in _changed(before, _state(model)):
            require(False, model, method, f"writes to {name}; only update_state may change a model")
        tensors = _tensors(result)
        is_tensor = extra is None or isinstance(result, Tensor)
        require(is_tensor and result is not None, model, method, f"returns {type(result).__name__}")
        for tensor in tensors:
            fits = tensor.shape[: len(leading)] == leading and extra in (
                None,
                tensor.dim() - len(leading),
            )
            wanted = [*leading, *(["..."] if extra is None else ["D"] * extra)]
            problem = f"returns the shape {list(tensor.shape)}, not [{', '.join(map(str, wanted))}]"
            require(fits, model, method, problem)
            require(tensor.isfinite().all(), model, method, "returns a value that is not finite")
        return result

    encoded = call("encode", lambda: model.encode(inputs.nodes), (count,), None)
    src, dst = (map_tensors(encoded, itemgetter(index)) for index in (inputs.src, inputs.dst))
    src = call("with_type", lambda: model.with_type(src, inputs.edge_type), inputs.src.shape, None)
    logits = call("decode", lambda: model.decode(src, dst, inputs.pairs), shape, 0)
    scores = call("calibrate", lambda: model.calibrate(src, logits), shape, 0)
    stages = {"encode": _tensors(dst), "decode": [logits], "calibrate": [scores]}
    # A rule has no embeddings, and a model whose encoding is a bundle need not have any.
    if type(model).embed is not LinkModel.embed and list(model.parameters()):
        stages["embed"] = [
            call("embed", lambda: model.embed(inputs.nodes), (count,), 1)[inputs.dst]
        ]
    return stages


def _tensors(bundle: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(bundle, note)
    return found


def _state(model: LinkModel) -> dict[str, Any]:
    """A copy of the model's weights, buffers and plain attributes, by name."""
    state = {
        name: value.clone() for name, value in (*model.named_parameters(), *model.named_buffers())
    }
    for prefix, module in model.named_modules():
        for name in vars(module).keys() - vars(torch.nn.Module()).keys():
            value = getattr(module, name)
            if isinstance(value, np.ndarray):
                value = [value.tolist()]
            if isinstance(value, Tensor | int | float):
                state[f"{prefix}.{name}".lstrip(".")] = torch.as_tensor(value).clone()
            elif isinstance(value, dict | list | set):
                state[f"{prefix}.{name}".lstrip(".")] = torch.tensor(hash(repr(value)))
    return state


def _changed(before: dict[str, Tensor], after: dict[str, Tensor]) -> list[str]:
    return [name for name in after if name not in before or not _equal(before[name], after[name])]


def _equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())


def _extends(now: Tensor, before: Tensor) -> bool:
    """Whether they are equal but for rows that were added for new nodes."""
    return _equal(now[: len(before)] if now.dim() and before.dim() else now, before)


def _close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a.double(), b.double(), rtol=1e-3, atol=1e-4)
