"""omni_cache_evaluate under the names that transformers gives its arguments and results."""

from collections.abc import Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from libomni import _abi, session
from libomni._abi import Floats
from libomni.options import make
from libomni.progress import Progress
from libomni.session import Adapter, Session


class ForwardOptions(TypedDict, total=False):
    attention_mask: ArrayLike | None
    position_ids: ArrayLike | None
    inputs_embeds: ArrayLike | None
    labels: ArrayLike | None
    past_key_values: Session | Sequence[Session] | None
    use_cache: bool
    logits_to_keep: int | Sequence[int]
    output_hidden_states: bool
    output_attentions: bool
    output_logprobs: bool
    adapter: Adapter | None
    progress: Progress


@dataclass(frozen=True, eq=False)
class Output:
    """Arrays start with the batch's dimension if the input did. What was not asked for is None."""

    logits: Floats
    last_hidden_state: Floats
    loss: float | None
    aux_loss: float | None
    logprobs: Floats | None
    hidden_states: tuple[Floats, ...] | None
    attentions: tuple[Floats, ...] | None
    past_key_values: tuple[Session, ...] | None


def _per_token(name: str, given: ForwardOptions, shape: tuple[int, ...]) -> ArrayLike | None:
    if (values := given.get(name)) is None:
        return None
    array = np.atleast_1d(_abi.integers(values))  # type: ignore[arg-type]
    if name == "attention_mask" and given.get("past_key_values"):
        array = array[..., -shape[-1] :]  # a session remembers the mask of its past
    if array.shape not in (shape, shape[-1:], (1, shape[-1])):
        raise ValueError(f"{name} has the shape {array.shape}, and the input {shape}")
    return np.broadcast_to(array, np.broadcast_shapes(array.shape, shape)).ravel()


def _options(given: ForwardOptions, shape: tuple[int, ...]) -> _abi.Options:
    extras = [
        name for name in ("hidden_states", "attentions", "logprobs") if given.get("output_" + name)
    ]
    keep = given.get("logits_to_keep")
    values = {
        "outputs": ",".join(["logits", "hidden", "aux_loss", *extras]),
        "keep_at" if np.ndim(keep) else "keep": keep,  # type: ignore[arg-type]
        "mask": _per_token("attention_mask", given, shape),
        "positions": _per_token("position_ids", given, shape),
        "labels": _per_token("labels", given, shape),
        "adapter": given.get("adapter"),
    }
    return make(values, ("evaluate", "adapter"))


def _sessions(cache: session.Cache, given: ForwardOptions, batch: int) -> tuple[Session, ...] | None:
    past = given.get("past_key_values")
    if past is None:
        made = (session.create(cache, given.get("adapter")) for _ in range(batch))
        return tuple(made) if given.get("use_cache") else None
    sessions = (past,) if isinstance(past, Session) else tuple(past)
    if len(sessions) != batch:
        raise ValueError(f"past_key_values has {len(sessions)} sessions for a batch of {batch}")
    return sessions


def forward(
    cache: session.Cache, hidden_size: int, input_ids: ArrayLike | None, given: ForwardOptions
) -> Output:
    for key in given.keys() - ForwardOptions.__optional_keys__:
        raise TypeError(f"forward() got an unexpected keyword argument {key!r}")
    ids = None if input_ids is None else _abi.integers(input_ids)
    embeds = given.get("inputs_embeds")
    rows = None if embeds is None else np.ascontiguousarray(embeds, np.float32)
    shape = ids.shape if ids is not None else rows.shape[:-1] if rows is not None else ()
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"the input must be [tokens] or [batch, tokens], not {shape}")
    if rows is not None and rows.shape != (*shape, hidden_size):
        raise ValueError(f"inputs_embeds has the shape {rows.shape}, not {(*shape, hidden_size)}")

    batch, count = (1, *shape)[-2:]
    options, sessions, results = (
        _options(given, shape),
        _sessions(cache, given, batch),
        _abi.Tensors(),
    )

    def call() -> None:
        handles = sessions and (c_void_p * batch)(*(each._handle for each in sessions))
        inputs = (None if array is None else array.ctypes.data for array in (ids, rows))
        _abi.cache_evaluate(cache.handle, handles, batch, *inputs, count, options, results)

    cache.compute(call, batch * count, options, given.get("progress"))

    def array(name: str) -> Any:
        found = results.array(name)
        return found if found is None or len(shape) == 2 else found[0]

    def layers(name: str) -> tuple[Floats, ...] | None:
        found = array(name)
        return None if found is None else tuple(found.swapaxes(0, len(shape) - 1))

    def number(name: str) -> float | None:
        found = results.array(name)
        return None if found is None else found.item()

    return Output(
        logits=array("logits"),
        last_hidden_state=array("hidden"),
        loss=number("loss"),
        aux_loss=number("aux_loss"),
        logprobs=array("logprobs"),
        hidden_states=layers("hidden_states"),
        attentions=layers("attentions"),
        past_key_values=sessions,
    )
