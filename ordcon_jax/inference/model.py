import dataclasses
@dataclasses.dataclass
class Model:
    architecture: object
    variables: object
    framing: object
    details: object
    readout: object=None
    intervals: object=None
