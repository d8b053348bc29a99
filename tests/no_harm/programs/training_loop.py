"""DDP with DataLoader workers and a progress bar. It logs tensors.

$ torchrun --standalone --nproc-per-node 2 $PROGRAM
"""

import logging

import numpy
import probe
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

log = logging.getLogger("train")


class Noise(Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        sample = torch.randn(8)
        log.info("made %s", sample)
        if index == 0:
            probe.look("in a worker")
        return sample


def step(weights, batch):
    activations = batch @ weights
    loss = activations.square().mean()
    loss.backward()
    dist.all_reduce(weights.grad)
    probe.stand_still()
    with torch.no_grad():
        weights -= 0.1 * weights.grad
    weights.grad = None
    log.info("loss %.3f", loss, extra={"activations": activations})
    log.warning("the gradient is noisy: %s", weights[0].detach() * 0)


def main():
    logging.basicConfig(level=logging.INFO)
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank()), numpy.random.seed(0)
    weights = torch.ones(8, 2, requires_grad=True)
    for batch in tqdm(DataLoader(Noise(), batch_size=4, num_workers=1)):
        step(weights, batch)
    with open(f"weights{dist.get_rank()}.txt", "w") as file:
        print(weights.tolist(), file=file)
    dist.barrier()
    dist.destroy_process_group()


main()
probe.look("after training")
