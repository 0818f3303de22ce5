"""Evaluate on two gloo ranks, in a manual loop and with Lightning, and save each rank's results.

python ranks.py OUTPUT_DIRECTORY
"""

import os
import sys
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from batches import make_batch
from helpers import STUFF, THINGS
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import pantk
from pantk.torch import PanopticQuality

IMAGE_COUNT = 5


def make_dataset():
    return TensorDataset(*make_batch(IMAGE_COUNT, seed=0), torch.arange(IMAGE_COUNT))


def simulate_nondeterminism(preds, ids, rank):
    """Change one pixel of the duplicate of image 0 with which the sampler pads rank 1."""
    if rank == 1:
        preds[ids == 0, -1, -1] = torch.tensor([THINGS[0], 12345])
    return preds


def run_manual_loop(rank, output_directory):
    dist.init_process_group(
        "gloo", init_method=(output_directory / "rendezvous").as_uri(), rank=rank, world_size=2
    )
    padded, rank_zero_only = PanopticQuality(THINGS, STUFF), PanopticQuality(THINGS, STUFF)
    local = PanopticQuality(THINGS, STUFF, sync_on_compute=False, dist_sync_on_step=True)
    evaluator = pantk.Evaluator(
        [{"id": id_, "isthing": id_ in THINGS} for id_ in THINGS + STUFF],
        encoding="channels", dims=("image", "y", "x"), unknown_as_void="truth",
    )  # fmt: skip
    samples, results = make_dataset(), {}
    for preds, target, ids in DataLoader(
        samples, 2, sampler=DistributedSampler(samples, shuffle=False)
    ):
        padded(simulate_nondeterminism(preds, ids, rank), target, image_ids=ids)
        evaluator.update(target, preds, image_ids=ids)
        results.setdefault("first_batch", padded.compute())
    if rank == 0:
        rank_zero_only.update(*samples[:][:2])
    results["step"] = local(*samples[rank : rank + 1][:2])
    dist.all_gather_object(evaluators := [None, None], evaluator)
    results |= {
        "padded": padded.compute(),
        "rank_zero_only": rank_zero_only.compute(),
        "local": local.compute(),
    }
    results |= {
        "gathered": torch.tensor(pantk.concat(evaluators).pq),
        "notes": padded.result().notes,
    }
    torch.save(results, output_directory / f"manual_{rank}.pt")
    dist.destroy_process_group()


class ValidationModule(lightning.LightningModule):
    def __init__(self, output_directory):
        super().__init__()
        self.output_directory, self.pq = output_directory, PanopticQuality(THINGS, STUFF)

    def validation_step(self, batch):
        preds, target, ids = batch
        self.pq(simulate_nondeterminism(preds, ids, self.global_rank), target, image_ids=ids)
        self.log("pq", self.pq, on_step=True, on_epoch=True)

    def on_validation_epoch_end(self):
        self.image_count = self.pq.result().per_image.sizes["image"]


def run_lightning(rank, output_directory):
    dist.init_process_group(
        "gloo",
        init_method=(output_directory / "lightning_rendezvous").as_uri(),
        rank=rank,
        world_size=2,
    )
    os.environ["LOCAL_RANK"] = str(rank)  # as torchrun sets it: Lightning then starts no process
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy=DDPStrategy(process_group_backend="gloo"),
        logger=False, enable_progress_bar=False, default_root_dir=output_directory,
    )  # fmt: skip
    module, loader = ValidationModule(output_directory), DataLoader(make_dataset(), 2)
    epochs = [trainer.validate(module, loader, verbose=False)[0]["pq_epoch"] for _ in range(2)]
    torch.save(
        {"epochs": epochs, "image_count": module.image_count},
        output_directory / f"lightning_{rank}.pt",
    )


def main(rank, output_directory):
    run_manual_loop(rank, output_directory)
    run_lightning(rank, output_directory)
    dist.barrier()
    os._exit(0)  # gloo's threads can abort a process while Python shuts down


if __name__ == "__main__":
    # The ranks use a file for rendezvous, and communicate only over the loopback interface.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    torch.multiprocessing.spawn(main, (Path(sys.argv[1]),), nprocs=2)
