"""The settings of the `tuned` recipe. Each default is where the search on validation classes starts."""

from dataclasses import dataclass, field

from hallucinator.core.records import Record
from hallucinator.recipes.head import HeadSettings


@dataclass(frozen=True, eq=False)
class ShotSettings(Record, tag="ShotSettings"):
    """See `Shrinker` for `floor`, and `Tuned` for the rest. `steps` is how long the refiner trains."""

    floor: float | None = 1.0
    pull: float = 0.0
    crowding: float = 0.0
    sharpness: float = 5.0
    steps: int = 0


@dataclass(frozen=True, eq=False)
class PriorSettings(Record, tag="PriorSettings"):
    """See `Prior` for the first five. `weight` is the prior's against one shot."""

    power: float = 1.0
    unevenness: float = 1.0
    by_angle: bool = False
    gamma: float = 1.0
    ridge: float = 0.1
    crowding: float = 0.0
    sharpness: float = 10.0
    steps: int = 0
    weight: float = 0.6


@dataclass(frozen=True, eq=False)
class TunedSettings(Record, tag="TunedSettings"):
    """`length` and `radius` are those of real validation classes: their mean's, and their members' about it."""

    shrinkage: float | None = 3.0
    shots: ShotSettings = field(default_factory=ShotSettings)
    priors: dict[str, PriorSettings] = field(default_factory=dict)
    head: HeadSettings = field(default_factory=HeadSettings)
    spread_steps: int = 200
    length: float = 0.7
    radius: float = 0.7
