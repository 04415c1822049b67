"""Run the named benchmarks, or all of them, one after another. Each also runs alone, with options of its own."""

import subprocess
import sys

ALL = (
    *("learner", "evaluate", "throughput", "latency", "serving", "fit", "sources", "all_users"),
    *("serving_jobs", "footprint", "scale_out", "shards", "large_replay"),
    *("lists", "accuracy", "model_parts", "cold_start"),
)

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
