"""`catalog --embed`, with a real sentence model."""

import os

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.logs.embedding import Embedder
from tests.harness import run
from tests.service.serving import serving

TITLES = {"sofa": "Sofa", "couch": "Couch", "laptop": "Laptop", "notebook": "Portable computer", "tea": "Green tea"}


@pytest.mark.skipif(not os.environ.get("TEST_EMBED_MODEL"), reason="set TEST_EMBED_MODEL to a sentence model")
def test_items_that_share_a_meaning_and_no_word_become_neighbours(stack, tmp_path):
    (tmp_path / "items.csv").write_text("id,title\n" + "".join(f"{item},{title}\n" for item, title in TITLES.items()))
    done = run("catalog", tmp_path / "items.csv", "--wait", "--embed", os.environ["TEST_EMBED_MODEL"], settings=stack)
    assert done.returncode == 0, done.stderr
    with serving(stack) as api:
        assert [api.ids("similar-items", item_id=item)[0] for item in ("sofa", "laptop")] == ["couch", "notebook"]


def test_a_folder_with_no_model_is_refused_with_what_it_lacks(tmp_path):
    with pytest.raises(StreamRecError, match=r"onnx/model\.onnx and tokenizer\.json"):
        Embedder(str(tmp_path))
