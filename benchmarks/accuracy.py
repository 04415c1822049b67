"""Accuracy on the public logs: our defaults beside River, Surprise, Vowpal Wabbit and implicit, each searched.

All four logs with all peers take about ten minutes, so the default is one log.
"""

import argparse
from typing import Any

from benchmarks.peer_search import best_of
from benchmarks.peers import PEERS
from benchmarks.real_logs import FILES, protocol_of
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.baselines import baselines
from stream_rec.evaluation.protocol import StreamFigures
from stream_rec.evaluation.results import cell, label
from stream_rec.evaluation.stream import learner_answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", choices=FILES, default=["ml-100k"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--baselines", action="store_true", help="Add those of `stream-rec evaluate`.")
    arguments = parser.parse_args()

    print("| Log | Method |", " | ".join(map(label, StreamFigures._fields)), "| Settings |")
    print("|---|---|" + "--:|" * len(StreamFigures._fields) + "---|")
    for log in arguments.logs:
        protocol = protocol_of(log)
        _print_row(log, "**stream-rec**", protocol.figures(learner_answers(protocol, ModelSettings())), "defaults")
        for name, answers in baselines(protocol, ModelSettings()) if arguments.baselines else ():
            _print_row(log, label(name), protocol.figures(answers), "")
        for name in arguments.peers:
            peer = PEERS[name]
            if peer.ranks or len(protocol.rated) == len(protocol):
                figures, settings = best_of(peer, protocol)
                _print_row(log, name, figures, f"best of {peer.trials}: {_spelled(settings)}")


def _print_row(log: str, method: str, figures: StreamFigures, settings: str) -> None:
    print("|", " | ".join([log, method, *map(cell, figures), settings]), "|", flush=True)


def _spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:{'.3g' if isinstance(value, float) else ''}}" for name, value in settings.items())


if __name__ == "__main__":
    main()
