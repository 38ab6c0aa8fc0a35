"""The network with its training heads, and their loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from extractor.backbones.networks import resnet18
from extractor.backbones.spec import Stem

_MIXABLE_STAGES = 3


class Objective(nn.Module):
    """Cross-entropy on the base classes.

    With `auxiliary`, after S2M2 (Mangla et al., WACV 2020): half of each batch is turned by quarter turns,
    which a second head must name, and the other half is mixed in pairs at a random stage of the network.
    Shapes never vary and nothing is read back from the device, so the step can be compiled and graphed.
    """

    def __init__(self, stem: Stem, n_classes: int, *, auxiliary: bool) -> None:
        super().__init__()
        self.network = resnet18(stem)
        self.classes = nn.Linear(self.network.num_features, n_classes)
        self.turns = nn.Linear(self.network.num_features, 4) if auxiliary else None

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """The loss of a batch, whose size must be a multiple of eight for the auxiliary tasks."""
        if self.turns is None:
            return cross_entropy(self.classes(self.network(images)), labels)
        half, device, network = len(images) // 2, images.device, self.network
        turned = [part.rot90(turns, (2, 3)) for turns, part in enumerate(images[:half].chunk(4))]
        hidden = torch.cat([*turned, images[half:]]).contiguous(memory_format=torch.channels_last)
        hidden = network.maxpool(network.act1(network.bn1(network.conv1(hidden))))

        share = torch.rand(3, device=device).sort().values[1]  # Beta(2, 2).
        mixed_stage = torch.randint(_MIXABLE_STAGES, (), device=device)
        for number, stage in enumerate((network.layer1, network.layer2, network.layer3, network.layer4)):
            hidden = stage(hidden)
            if number < _MIXABLE_STAGES:
                weight = (share * (mixed_stage == number)).to(hidden.dtype)
                hidden = torch.cat([hidden[:half], hidden[half:].lerp(hidden[half:].flip(0), weight)])
        features = hidden.mean((2, 3))

        logits = self.classes(features).float()
        own, partner = (cross_entropy(logits[half:], each) for each in (labels[half:], labels[half:].flip(0)))
        turns = torch.arange(half, device=device) // (half // 4)
        rotation = cross_entropy(self.turns(features[:half]), turns)
        return (cross_entropy(logits[:half], labels[:half]) + own.lerp(partner, share) + rotation) / 2
