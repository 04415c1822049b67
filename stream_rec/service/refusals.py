"""Errors as responses. None repeats more of a request than a name or the faulty part of a condition."""

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from stream_rec.contracts.batches import BadEntry
from stream_rec.errors import StreamRecError, cause_of

_MOST_FAULTS = 10


def refusal(error: HTTPException | RequestValidationError | StreamRecError, place: str = "body") -> Response:
    """A `StreamRecError` other than `BadEntry` is about Redis or Kafka, and so is a 503."""
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return _describe_invalid(error)
    if isinstance(error, BadEntry):
        return JSONResponse(
            {"detail": [{"loc": (place, *error.location), "msg": error.args[0], "type": "rejected"}]}, 422
        )
    return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})


async def refuse(_request: Request, error: RequestValidationError | StreamRecError) -> Response:
    return refusal(error)


def _describe_invalid(error: RequestValidationError) -> Response:
    faults = error.errors()[:_MOST_FAULTS]
    if isinstance(cause := faults[0].get("ctx", {}).get("error"), BadEntry):
        return refusal(cause)
    detail = [{"loc": fault["loc"], "msg": cause_of(fault), "type": fault["type"]} for fault in faults]
    return JSONResponse({"detail": detail}, 422)
