"""Real and hallucinated features laid out in two dimensions, for a scatter plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from hallucinator.evidence import Evidence
from hallucinator.model import Model

_POINTS_PER_CLASS = 40


@own_settings()
def lay_out(model: Model, evidence: Mapping[str, Evidence], queries: Array) -> dict[str, Any]:
    """Project on the two directions in which the classes' means differ most, in the model's space."""
    kept = model.builder.reader.check(evidence)
    space = model.builder.fitter_for(kept).recipe.space
    real = [space(torch.tensor(each.features)) for each in kept.values()]
    fake = [space(torch.from_numpy(rows)) for rows in model.builder.features(kept, _POINTS_PER_CLASS, 0).values()]
    groups = [torch.cat(pair) for pair in zip(real, fake, strict=True)]
    means = torch.stack([group.mean(0) for group in groups])
    # A little of the scatter supplies the directions that one or two classes cannot.
    scatter = torch.cat([group[:10] - mean for group, mean in zip(groups, means, strict=True)])
    spanning = torch.cat([means - means.mean(0), 0.01 * scatter, torch.zeros_like(means[:1])])
    axes = torch.linalg.svd(spanning, full_matrices=False).Vh[:2]

    def project(points: torch.Tensor) -> list[list[float]]:
        return np.round(((points - means.mean(0)) @ axes.T).double().numpy(), 4).tolist()

    return {
        "classes": [
            {"label": label, "real": project(shots), "hallucinated": project(fakes)}
            for label, shots, fakes in zip(kept, real, fake, strict=True)
        ],
        "queries": project(space(torch.from_numpy(queries))),
    }
