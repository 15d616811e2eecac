"""Any network's pass over a training batch."""

from torch import Tensor, nn

from evtrack.models.base import TrainingOutputs
from evtrack.models.specs import MODELS


class TrainingPass(nn.Module):
    """A module, because DistributedDataParallel must see the whole pass as one call."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self._predict = next(kind.training_pass for kind in MODELS.values() if type(network) is kind.network)

    def forward(self, templates: Tensor, searches: Tensor, queues: Tensor) -> TrainingOutputs:
        return self._predict(self.network, templates, searches, queues)
