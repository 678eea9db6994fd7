"""Contenders take turns, so that a machine's moods fall on all alike."""

import statistics
import time

_WARM_ROUNDS = 2


def interleave(contenders, rounds, turn=0.3):
    """Each one's median, in seconds. `turn` is how long each runs at a time."""
    times = {name: [] for name in contenders}
    for _ in range(_WARM_ROUNDS + rounds):
        for name, run in contenders.items():
            time.sleep(turn)  # lets the last contender's threads stop spinning
            laps, end = [], time.perf_counter() + turn
            while (start := time.perf_counter()) < end or not laps:
                run()
                laps.append(time.perf_counter() - start)
            times[name].append(statistics.median(laps))
    return {name: statistics.median(seconds[_WARM_ROUNDS:]) for name, seconds in times.items()}
