"""The evtrack command, which also saves what each process ends up with, and can be killed in mid-run."""

import os
import signal

import torch

from evtrack.cli import main
from evtrack.training import run, trainer

trainer.CHECKPOINT_EVERY_S, trainer.MAX_SAVING_SHARE, run.VALIDATION_SAMPLES = 0, 1e9, 2
learn = trainer.Trainer._learn


def watched(self, batch):
    if self._processes.is_main and os.environ.get("KILL_AT_STEP") == str(self.step):
        os.kill(os.getpid(), signal.SIGKILL)
    outcome = learn(self, batch)
    torch.save((dict(self._network.named_parameters()), batch.templates[:, 0]), f"rank-{self._processes.rank}.pt")
    return outcome


trainer.Trainer._learn = watched
main()
