"""A user's stored row and history, in a form that a person can read."""

import math

import numpy as np

from stream_rec.contracts.answers import HistoryEntry, UserRecord
from stream_rec.model.batch import Records
from stream_rec.model.state.users import User
from stream_rec.query.live.model import LiveSnapshot


def user_record(snapshot: LiveSnapshot, user_id: str, user: User | None) -> UserRecord:
    """All but the attributes, which are stored apart."""
    if user is None:
        return {"user_id": user_id, "known_user": False, "events": 0, "attributes": {}, "history": [], "learned": {}}
    newest_first = user.history[np.argsort(user.history["time"], kind="stable")[::-1]]
    return {
        "user_id": user_id,
        "known_user": True,
        "events": int(user.row["events"][0]),
        "attributes": {},
        "history": [_entry(snapshot, entry) for entry in newest_first],
        "learned": {name: user.row[name][0].tolist() for name in user.row.dtype.names or ()},
    }


def _entry(snapshot: LiveSnapshot, entry: Records) -> HistoryEntry:
    # By way of text, a 32-bit 0.3 comes back as 0.3 and not as 0.30000001192092896.
    rating, weight, hide_seconds = (float(str(entry[name])) for name in ("rating", "weight", "hide_seconds"))
    return {
        **snapshot.catalog.describe(int(entry["item"])),
        "rating": None if math.isnan(rating) else rating,
        "weight": weight,
        "timestamp": float(entry["time"]),
        "hide_seconds": None if math.isinf(hide_seconds) else hide_seconds,
        "events": int(entry["count"]),
        "types": snapshot.manifest.settings.type_names(int(entry["types"])),
    }
