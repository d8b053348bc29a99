"""A Lightning job that starts its own two ranks. It never mentions distlogcfg.

DISTLOG_PROFILE=rank0 python examples/lightning_trainer.py [ddp | ddp_spawn]
"""

import logging
import sys

import lightning
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from torch.utils.data import DataLoader, TensorDataset

log = logging.getLogger("fit")


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self) -> None:
        log.info("trained for %d steps", self.global_step)
        print("training is over")
        logging.getLogger("all_ranks").info("process %d is done", self.global_rank)


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    inputs = torch.randn(64, 8)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=sys.argv[1] if len(sys.argv) > 1 else "ddp",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        callbacks=[TQDMProgressBar()],
    )
    trainer.fit(
        Regression(), DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=8)
    )


if __name__ == "__main__":
    main()
