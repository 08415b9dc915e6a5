from typing import Any

import numpy as np

def predict(
    X: Any,
    coefs: np.ndarray,
    intercepts: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray] | None,
    threads: int,
    /,
) -> np.ndarray: ...
