"""The types and defaults that the losses share."""

from collections.abc import Hashable

import numpy as np
from jaxtyping import Array, Bool, Float, Real

Features = Real[Array, "rows width"] | Real[np.ndarray, "rows width"]
Proxies = Real[Array, "classes width"] | Real[np.ndarray, "classes width"]
Logits = Real[Array, "rows _"] | Real[np.ndarray, "rows _"]
Labels = Real[Array, " rows"] | Real[np.ndarray, " rows"]
LabelValues = Real[Array, " classes"] | Real[np.ndarray, " classes"]
Estimates = Float[Array, " rows"]
Weights = Labels
Mask = Bool[Array, " rows"] | Bool[np.ndarray, " rows"]
Scalar = Float[Array, ""]
Number = float | Real[Array, ""]
AxisName = Hashable | None

TEMPERATURE = 0.3
IDENTITY_TEMPERATURE = 0.1
PROXY_WEIGHT = 0.8
