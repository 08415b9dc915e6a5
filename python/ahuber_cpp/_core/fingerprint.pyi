from typing import Any

import numpy as np

def fingerprint(X: Any, y: np.ndarray, weights: np.ndarray | None, threads: int, /) -> int: ...
