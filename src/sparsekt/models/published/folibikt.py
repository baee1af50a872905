"""FoLiBiKT (Im et al., 2023): AKT with a forgetting-aware linear bias, so that even a related answer fades.

score = (q · k / √depth − slope × distance) × AKT's decay, with a fixed slope for each head
"""

from torch import Tensor
from torch.nn import functional

from sparsekt.kernels.ranges import Ranges
from sparsekt.models.attention import linear_bias_slopes
from sparsekt.models.layers import Vectors
from sparsekt.models.published.akt import AKT, AKTSettings, MonotonicBlock


class ForgettingBlock(MonotonicBlock):
    slope: Tensor

    def __init__(self, settings: AKTSettings, feed_forward: bool = True) -> None:
        super().__init__(settings, feed_forward)
        self.register_buffer("slope", linear_bias_slopes(settings.heads), persistent=False)

    def forward(self, queries: Vectors, keys: Vectors, values: Vectors, ranges: Ranges) -> Tensor:
        return self.block(queries, keys, values, ranges, slope=self.slope, decay=functional.softplus(self.gamma))


class FoLiBiKT(AKT):
    name = "folibikt"
    Layer = ForgettingBlock
    replayable = thread_safe = True
