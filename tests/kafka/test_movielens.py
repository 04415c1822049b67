from collections import Counter
from contextlib import closing

from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import stored_counts
from tests.harness import consumer_group, run


def test_all_of_movielens_1m_reaches_redis_with_exact_counts(servers, kafka, real_logs):
    path, settings = real_logs / "ml-1m/ratings.dat", servers.new_model()
    with consumer_group(settings, 2, partitions=4):
        replayed = run("replay", path, "--wait", settings=settings)
    assert replayed.returncode == 0, replayed.stderr
    rows = [line.split("::") for line in path.read_text().splitlines()]
    assert sum(kafka.high_watermark(settings.topics[0], partition) for partition in range(4)) == len(rows) == 1_000_209
    with closing(Store(settings, BULK_SECONDS)) as store:
        figures = read_figures(store)
        assert (figures.events_learned, figures.events_rejected, figures.events_skipped) == (len(rows), 0, 0)
        assert stored_counts(store) == (Counter(row[0] for row in rows), Counter(row[1] for row in rows))
