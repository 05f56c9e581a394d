"""`fit` on a table: estimates with intervals, and a model that is saved and opened again.

python examples/fit_table.py OUT
"""

import sys

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import ordcon_jax

table = load_diabetes(return_X_y=True)
inputs, new_inputs, labels, new_labels = train_test_split(*table, random_state=0)

# With `out` it resumes when run again, and `ordcon report OUT` shows how it went.
ordcon_jax.fit(inputs, labels, label="progression", out=sys.argv[1])
value, low, high = ordcon_jax.load(sys.argv[1]).predict(new_inputs, coverage=0.9)

print(f"MAE {np.abs(value - new_labels).mean():.1f}")
print(f"MAE of the training median {np.abs(np.median(labels) - new_labels).mean():.1f}")
print(f"Inside the 90% interval {np.mean((low <= new_labels) & (new_labels <= high)):.0%}")
