import numpy as np
random = np.random.default_rng(1)
for _ in range(400):
    x = random.normal(size=20_000)
    y = np.sqrt(np.abs(x)) + np.sin(x) * 2.0
    np.sort(y[y > 1.0]).cumsum().mean()
    np.histogram(x, bins=50)
