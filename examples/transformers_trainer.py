"""A transformers `Trainer` job with a tiny model and no download. It never mentions distlogcfg.

DISTLOG_PROFILE=rank0 torchrun --standalone --nproc-per-node 2 examples/transformers_trainer.py
"""

import logging
import tempfile

from datasets import Dataset
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

log = logging.getLogger("finetune")


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    data = Dataset.from_dict(
        {"input_ids": [[(row + column) % 32 for column in range(8)] for row in range(32)]}
    )
    data = data.map(lambda row: {"labels": row["input_ids"]})
    config = GPT2Config(
        vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    log.info("the model has %d parameters", model.num_parameters())

    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            use_cpu=True,
            ddp_backend="gloo",
            per_device_train_batch_size=4,
            num_train_epochs=1,
            logging_steps=2,
            log_level="info",
            save_strategy="no",
            report_to="none",
        )
        result = Trainer(model, arguments, train_dataset=data).train()
    print(f"final loss {result.training_loss:.2f}")
    logging.getLogger("all_ranks").info("process %d is done", arguments.process_index)


if __name__ == "__main__":
    main()
