"""How much each block of a vector counts, worked out from the shots."""

import torch
from torch import Tensor

from data_cache.cache.contents import OUTPUT
from hallucinator.core.support import Support
from hallucinator.recipes.untrained.constants import Constants
from hallucinator.recipes.untrained.distances import Distances
from hallucinator.recipes.untrained.ridge import centred_labels, leave_one_out_error

_MOST_SHOTS_TO_LEAVE_OUT = 400  # With more, the regression weighs the blocks well enough by itself.


def block_gains(support: Support, distances: Distances, layout: dict[str, int], constants: Constants) -> Tensor:
    """(episodes, width): what to multiply vectors by, so that each block's variance is its share of one.

    Shots that lie far apart differ in what they show, and the usual output gets the larger share. Shots that lie
    close differ in grain or colour, and the inner layers do. A block that predicts left-out shots gains further.
    """
    widths = list(layout.values())
    blocks = (support.shots - support.shots.mean(1, keepdim=True)).split(widths, -1)
    n, n_classes = len(support.owners), len(support.counts)
    variances = torch.stack([block.square().sum((1, 2)) for block in blocks], 1) / max(1, n - 1) + 1e-7
    is_output = support.owners.new_tensor([name.endswith(OUTPUT) for name in layout], dtype=torch.bool)
    output_variance = (variances * is_output).sum(1) / variances.sum(1)
    signs = torch.stack([torch.ones_like(output_variance), distances.between - 0.5, 4 * (output_variance - 0.6)], 1)
    odds = (signs @ constants.output_odds)[:, None]
    log_shares = torch.where(is_output, odds - is_output.sum().log(), -(~is_output).sum().log())
    if len(widths) > 1 < n_classes < n <= _MOST_SHOTS_TO_LEAVE_OUT:
        kernels = torch.stack([block @ block.mT for block in blocks], 1) / variances[..., None, None]
        log_shares = log_shares - constants.block_evidence * leave_one_out_error(kernels, centred_labels(support)).log()
    return (log_shares.softmax(1) / variances).sqrt().repeat_interleave(support.owners.new_tensor(widths), 1)
