"""A small DDP job that logs as real ones do. It never mentions distlogcfg.

DISTLOG_PROFILE=rank0 torchrun --standalone --nproc-per-node 4 examples/train.py
"""

import logging
import multiprocessing
import warnings

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

log = logging.getLogger("train")


def main() -> None:
    logging.basicConfig(level=logging.DEBUG)
    multiprocessing.log_to_stderr(logging.INFO)  # as a library might, deep in its import
    dist.init_process_group("gloo")
    torch.manual_seed(0)

    logging.getLogger("urllib3.connectionpool").debug("Starting new HTTPS connection")
    warnings.warn("the option --fp16 is deprecated", FutureWarning, stacklevel=1)
    print("training a linear model")

    inputs = torch.randn(256, 8)
    data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
    loader = DataLoader(data, batch_size=16, sampler=DistributedSampler(data), num_workers=1)
    model = DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    log.debug("%d batches in each epoch", len(loader))

    for epoch in range(2):
        for batch, target in loader:
            loss = torch.nn.functional.mse_loss(model(batch), target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        log.info("epoch %d done", epoch, extra={"loss": round(loss.item(), 3)})
        if epoch == 0 and dist.get_rank() == 3:
            log.error("shard 12 is corrupt; skipping it")

    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
