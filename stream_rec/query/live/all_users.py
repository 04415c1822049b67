"""A list for every user, written to a file. Each core makes its share with the service's own engine."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from pydantic_core import to_json

from stream_rec.contracts.batches import BadEntry
from stream_rec.contracts.requests import ListRequest
from stream_rec.errors import StreamRecError
from stream_rec.query.live.engine import Asked, Engine
from stream_rec.store.admin.private_files import writing_privately
from stream_rec.store.users.reads import scan_records
from stream_rec.store.users.records import id_of

FORMATS = (".jsonl", ".ndjson", ".parquet")
_USERS_AT_ONCE = 250

_job: tuple[Engine, ListRequest] | None = None
"""Workers inherit it by forking, and with it the loaded model, which they share until they change it."""


def every_user(engine: Engine) -> list[str]:
    """Sorted. Users come and go meanwhile, so those whom the engine no longer knows are passed over later."""
    store = engine.live.store
    if store.manifest() is None:
        raise store.no_model()
    return sorted({id_of(record).decode() for chunk in scan_records(store) for record in chunk.values()} - {""})


def write_lists(
    engine: Engine, request: ListRequest, user_ids: Sequence[str], path: Path, advance: Callable[[int], None]
) -> int:
    """Returns how many were written. The file appears only once it is whole."""
    written = 0
    with writing_privately(path) as file, ExitStack() as stack:
        is_parquet = path.suffix.lower() == ".parquet"
        lines = stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) if is_parquet else file
        for asked, text in _made_in_workers(engine, request, user_ids):
            lines.write(text)
            written += text.count(b"\n")
            advance(asked)
        if is_parquet:
            _to_parquet(lines, file, written)
    return written


def _made_in_workers(engine: Engine, request: ListRequest, user_ids: Sequence[str]) -> Iterator[tuple[int, bytes]]:
    global _job
    _job = engine, request
    chunks = [user_ids[start : start + _USERS_AT_ONCE] for start in range(0, len(user_ids), _USERS_AT_ONCE)]
    engine.recommend(request)  # Checks the request, and loads the kernels and the columns once for all workers.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = ProcessPoolExecutor(max(min(cores, len(chunks)), 1), multiprocessing.get_context("fork"), _leave_signals)
    try:
        yield from zip(map(len, chunks), workers.map(_lines_for, chunks), strict=True)
    finally:
        workers.shutdown(cancel_futures=True)


def _leave_signals() -> None:
    """Ctrl-C reaches every process, and it is for the first to end the others."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _lines_for(user_ids: Sequence[str]) -> bytes:
    assert _job
    engine, request = _job
    batch = [Asked(request.model_copy(update={"user_id": user_id})) for user_id in user_ids]
    lines = []
    for user_id, answer in zip(user_ids, engine.recommend_each(batch), strict=True):
        if isinstance(answer, BadEntry):
            raise StreamRecError(str(answer))
        if answer["known_user"]:
            line = {"user_id": user_id, "items": answer["items"], "variant": answer["variant"]}
            lines.append(to_json(line | {"list_id": answer["list_id"]}) + b"\n")
    return b"".join(lines)


def _to_parquet(lines: IO[bytes], file: IO[bytes], count: int) -> None:
    import polars as pl  # Its threads must not start before the workers are forked.

    lines.seek(0)
    table = pl.scan_ndjson(lines, infer_schema_length=None) if count else pl.LazyFrame(schema={"user_id": pl.String})
    table.sink_parquet(file)
