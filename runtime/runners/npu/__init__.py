"""NPUs, which run a model's network while the CPU runs what comes before and after it."""
