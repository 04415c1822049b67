"""A cursor lists fingerprints of the items that earlier pages showed, so paging needs no state and repeats nothing.

It is not signed: a forged one can only leave items out, as `exclude` does.
"""

import base64
import struct
from collections.abc import Sequence

from stream_rec.contracts import limits

MAX_CHARACTERS = 4 * (4 * limits.PAGED_ITEMS + 2) // 3


def encode(shown: Sequence[int]) -> str | None:
    """None once paging has gone as far as it may."""
    if len(shown) > limits.PAGED_ITEMS:
        return None
    return base64.urlsafe_b64encode(struct.pack(f"<{len(shown)}I", *shown)).rstrip(b"=").decode()


def decode(cursor: str | None) -> tuple[int, ...]:
    if not cursor:
        return ()
    try:
        packed = base64.b64decode(cursor + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        return struct.unpack(f"<{len(packed) // 4}I", packed)
    except (ValueError, struct.error):
        raise ValueError("must be the `next_cursor` of an earlier page") from None
