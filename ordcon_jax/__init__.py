"""OrdCon: contrastive learning for ordered labels, age estimation and recognition across ages.

`fit` trains on arrays, `load` opens a trained model, and `losses` needs only JAX. Each name is
imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
