"""`stream-rec`, which on SIGUSR1 dies within one of its next rounds of scripts, having sent only some shards theirs."""

import os
import random
import signal

from stream_rec.cli.main import main
from stream_rec.store.commit import working_copy


def doom(*_):
    run_scripts, chance = working_copy.run_scripts, random.Random(os.getpid())

    def die_at_some_point(store, scripts, writes=True):
        if writes and chance.random() < 0.3:
            share = chance.choice([0, 0.5, 0.5, 1])
            run_scripts(store, {shard: script for shard, script in scripts.items() if chance.random() < share})
            os.kill(os.getpid(), signal.SIGKILL)
        return run_scripts(store, scripts, writes)

    working_copy.run_scripts = die_at_some_point


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, doom)
    main()
