"""The score by which a checkpoint is chosen: one-shot accuracy on classes that it was not trained on."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_DRAWS = 50
_N_WAY = 5


def one_shot_accuracy(features: Tensor, labels: Tensor) -> float:
    """5-way nearest-neighbour accuracy after centring, over the same seeded draws on every call."""
    features = normalize(normalize(features) - normalize(features).mean(0))
    random = torch.Generator().manual_seed(0)
    members = [torch.where(labels == label)[0] for label in labels.unique()]
    hits = []
    for _ in range(_DRAWS):
        for group in torch.randperm(len(members), generator=random).split(_N_WAY):
            rows = [members[i][torch.randperm(len(members[i]), generator=random)] for i in group]
            if len(rows) >= min(_N_WAY, len(members)):
                support, query = torch.stack([r[0] for r in rows]), torch.cat([r[1:] for r in rows])
                nearest = (features[query] @ features[support].T).argmax(1)
                hits.append(labels[support][nearest] == labels[query])
    return float(torch.cat(hits).float().mean().nan_to_num())
