from typing import Any

PenalizedSession: Any
