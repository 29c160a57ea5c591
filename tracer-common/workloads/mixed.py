"""Calls, dictionaries, strings, sorting, regular expressions, JSON and floating point."""

import json
import re


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


for _ in range(60):
    counts: dict[str, int] = {}
    for i in range(30000):
        word = f"word{i * 7919 % 5003}"
        counts[word] = counts.get(word, 0) + 1
    text = json.dumps(sorted(counts.items()))
    digits = sum(len(match) for match in re.findall(r"\d+", text))
    area = sum(x * x / 3.0 for x in range(30000) if x * 0.37 % 1.0 < 0.5)
    print(len(json.loads(text)), digits, area, fibonacci(24))
