import io
from datetime import UTC, date, datetime

import polars as pl
import pytest
from pydantic_core import to_json

from stream_rec.contracts.messages import decode
from stream_rec.contracts.times import epoch_seconds
from stream_rec.errors import StreamRecError
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.options import LogOptions

ITEMS = [
    {"item_id": "01", "title": '"Quoted", and Long (1995)', "categories": ["Children's", "Comedy"]},
    {"item_id": "2", "title": "Fantômas: À l'ombre; 2", "categories": ["Crime", "Drama"]},
]
LISTED = pl.DataFrame(ITEMS)
PIPED = LISTED.select(movieId="item_id", title="title", genres=pl.col("categories").list.join("|"))
PARQUET = io.BytesIO()
LISTED.write_parquet(PARQUET)
SAVED = {
    "movies.dat": "".join("::".join(row) + "\n" for row in PIPED.rows()),
    "CSV": PIPED.write_csv(),
    "CSV with no header": PIPED.write_csv(include_header=False),
    "semicolons": PIPED.write_csv(separator=";"),
    "Python's lists": PIPED.with_columns(genres=pl.Series([str(item["categories"]) for item in ITEMS])).write_csv(),
    "JSON Lines": LISTED.write_ndjson(),
    "Parquet": PARQUET.getvalue(),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_items(write, way):
    assert list(read_catalog(write(SAVED[way]))) == ITEMS


def test_availability_and_expiry_with_empty_cells_left_out(write):
    assert list(read_catalog(write("sku,name,in stock,expires\na,,FALSE,\nb,Tea,yes,2030-01-01\n"))) == [
        {"item_id": "a", "available": False},
        {"item_id": "b", "title": "Tea", "available": True, "expires_at": 1893456000},
    ]


def test_the_end_of_time_stays_in_the_future(write):
    file = io.BytesIO()
    pl.DataFrame({"id": [1], "expires_at": [date.max]}).write_parquet(file)
    (item,) = read_catalog(write(file.getvalue()))
    received = decode(to_json({"command": "put_item", "item": item}))["item"]
    assert epoch_seconds(received["expires_at"]) == datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",Tea,,,", "the item is missing"),
        (f"b,{'x' * 1001},,,", "is over 1,000 characters"),
        (f"b,Tea,{'|'.join(map(str, range(65)))},,", "are more than 64"),
        ("b,Tea,,maybe,", "available 'maybe' is not true or false"),
        ("b,Tea,,,soon", "expires_at 'soon' is not a time"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_rows(write, tmp_path, row, cause):
    path = write(f"item_id,title,categories,available,expires_at\na,Jam,,,\n{row}\n")
    with pytest.raises(StreamRecError, match=f"line 3: .*{cause}"):
        read_catalog(path)
    assert len(read_catalog(path, LogOptions(bad_rows=tmp_path / "bad"))) == 1


@pytest.mark.parametrize("folder", ["ml-1m", "movietweetings"])
def test_real_catalogues(real_logs, folder):
    path = real_logs / folder / "movies.dat"
    written = [line.split("::") for line in path.read_text(encoding="utf-8").splitlines()]
    read = [(item["item_id"], item["title"], item.get("categories", [""])) for item in read_catalog(path)]
    assert read == [(item, title.strip(), list(dict.fromkeys(genres.split("|")))) for item, title, genres in written]


def test_descriptions_properties_and_embeddings_are_read_from_any_format(write):
    item = {"item_id": "a", "title": "Tea", "description": "Green", "properties": {"price": 2.5}, "embedding": [1.5, 2]}
    as_csv = 'id,title,description,properties,embedding\na,Tea,Green,"{""price"": 2.5}","[1.5, 2]"\n'
    pl.DataFrame([item], strict=False).write_parquet(parquet := io.BytesIO())
    for saved in (to_json(item) + b"\n", as_csv, parquet.getvalue()):
        assert list(read_catalog(write(saved))) == [item]


@pytest.mark.parametrize(("cells", "cause"), [("red,", "properties must be JSON"), (",[true]", "embedding.0")])
def test_bad_content_is_named_with_its_line(write, cells, cause):
    with pytest.raises(StreamRecError, match=f"line 3.*{cause}"):
        read_catalog(write(f"id,properties,embedding\na,,[1]\nb,{cells}\n"))
