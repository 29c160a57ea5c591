"""Random numbers, element-wise mathematics, masks, sorting and a histogram, in NumPy."""

import numpy as np


def summarize(random: np.random.Generator) -> float:
    x = random.normal(size=20_000)
    y = np.sqrt(np.abs(x)) + np.sin(x) * 2.0
    counts, _ = np.histogram(x, bins=50)
    return float(np.sort(y[y > 1.0]).cumsum().mean() + counts.max())


generator = np.random.default_rng(1)
print(sum(summarize(generator) for _ in range(2000)))
