from . import losses
from .api import InputError, load, register
from .inference.identity import IdentityModel
from .inference.model import Model
from .inference.ordered import OrderedModel, Prediction
from .labels import AGE, Label
from .models.heads import Head
from .regressor import OrdConRegressor
from .training.config import Config
from .training.fit import fit
from .training.objectives.base import Objective, Outputs
from .training.presets import make_config
from .trunks.base import Trunk
from .trunks.own import FlaxTrunk

__all__ = [
    "AGE",
    "Config",
    "FlaxTrunk",
    "Head",
    "IdentityModel",
    "InputError",
    "Label",
    "Model",
    "Objective",
    "OrdConRegressor",
    "OrderedModel",
    "Outputs",
    "Prediction",
    "Trunk",
    "fit",
    "load",
    "losses",
    "make_config",
    "register",
]
