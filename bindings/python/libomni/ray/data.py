"""Ray Data stages. Each worker loads the model once, and computes a batch's rows together."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from libomni import Completion, Model, OmniError, Stream
from libomni._abi import StrPath
from libomni.options import ChatOptions, ModelOptions


class StageOptions(TypedDict, total=False):
    workers: int | tuple[int, int]
    cpus: int
    batch_size: int
    model_options: ModelOptions
    adapter: StrPath
    keep_errors: bool
    ray_options: Mapping[str, Any]


# For each new column, its type and how to take it from an answer.
Columns = Mapping[str, tuple[pa.DataType, Callable[[Completion], object]]]

_TEXT: Columns = {
    "generated_text": (pa.string(), lambda answer: answer.text),
    "generated_tokens": (pa.list_(pa.int32()), lambda answer: answer.tokens),
    "finish_reason": (pa.string(), lambda answer: answer.finish_reason),
    "prompt_tokens": (pa.int32(), lambda answer: answer.prompt_tokens),
}
_CHAT: Columns = {
    **_TEXT,
    "reasoning": (pa.string(), lambda answer: answer.reasoning),
    "tool_calls": (
        pa.list_(pa.struct({"name": pa.string(), "arguments": pa.string()})),
        lambda answer: [(call.name, json.dumps(call.arguments)) for call in answer.tool_calls],
    ),
}
_SCORES: Columns = {
    "logprob": (pa.float64(), lambda answer: sum(x.logprob for x in answer.prompt_logprobs)),
    "logprobs": (pa.list_(pa.float32()), lambda answer: [x.logprob for x in answer.prompt_logprobs]),
}
_ROW_ERRORS = OmniError, TypeError, ValueError, OverflowError


@dataclass(frozen=True)
class _Job:
    method: str
    column: str
    outputs: Columns
    options: Mapping[str, Any]
    option_columns: Mapping[str, str]


class _Stage:
    def __init__(self, model: StrPath, job: _Job, stage: StageOptions) -> None:
        loading: ModelOptions = {"threads": stage.get("cpus", 1), **stage.get("model_options", {})}
        self.model, self.job = Model(model, progress=False, **loading), job
        self.adapter = self.model.load_adapter(stage["adapter"]) if "adapter" in stage else None
        self.caught = _ROW_ERRORS if stage.get("keep_errors") else ()

    def _submit(self, row: dict[str, Any]) -> Stream | Exception:
        job = self.job
        own = {key: row[column] for key, column in job.option_columns.items()}
        try:
            if row[job.column] is None:
                raise ValueError(f"column {job.column} is null")
            options = {**job.options, **own, "adapter": self.adapter, "stream": True}
            stream: Stream = getattr(self.model, job.method)(row[job.column], **options)
            return stream
        except self.caught as error:
            return error

    def _finish(self, stream: Stream | Exception) -> Completion | Exception:
        try:
            return stream.result() if isinstance(stream, Stream) else stream
        except self.caught as error:
            return error

    def __call__(self, table: pa.Table) -> pa.Table:
        rows = table.select(list({self.job.column, *self.job.option_columns.values()})).to_pylist()
        answers = [self._finish(stream) for stream in [self._submit(row) for row in rows]]
        new = {
            name: pa.array([take(x) if isinstance(x, Completion) else None for x in answers], kind)
            for name, (kind, take) in self.job.outputs.items()
        }
        if self.caught:
            errors = [None if isinstance(x, Completion) else str(x) for x in answers]
            new["error"] = pa.array(errors, pa.string())
        return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | new)


def _apply(dataset: Dataset, model: StrPath, job: _Job, stage: StageOptions) -> Dataset:
    for key in stage.keys() - StageOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}; a request's options go in `options`")
    workers = stage.get("workers", 1)
    least, most = (workers, workers) if isinstance(workers, int) else workers
    return dataset.map_batches(
        _Stage,
        fn_constructor_args=(model, job, stage),
        batch_format="pyarrow",
        batch_size=stage.get("batch_size", 64),
        compute=ActorPoolStrategy(min_size=least, max_size=most),
        num_cpus=stage.get("cpus", 1),
        **stage.get("ray_options", {}),
    )


def generate(
    dataset: Dataset,
    model: StrPath,
    column: str = "prompt",
    *,
    options: ChatOptions | None = None,
    option_columns: Mapping[str, str] | None = None,
    **stage: Unpack[StageOptions],
) -> Dataset:
    """Adds the continuation of each row's text or token ids."""
    job = _Job("generate", column, _TEXT, options or {}, option_columns or {})
    return _apply(dataset, model, job, stage)


def chat(
    dataset: Dataset,
    model: StrPath,
    column: str = "messages",
    *,
    options: ChatOptions | None = None,
    option_columns: Mapping[str, str] | None = None,
    **stage: Unpack[StageOptions],
) -> Dataset:
    """Adds the answer to each row's messages, or to its text as one message."""
    return _apply(
        dataset, model, _Job("chat", column, _CHAT, options or {}, option_columns or {}), stage
    )


def score(
    dataset: Dataset, model: StrPath, column: str = "text", **stage: Unpack[StageOptions]
) -> Dataset:
    """Adds the log probability of each token after the first, and their sum."""
    job = _Job("generate", column, _SCORES, {"max_tokens": 0, "prompt_logprobs": 0}, {})
    return _apply(dataset, model, job, stage)
