"""What a value looks like decides whether it is masked. The keys are made up."""

import base64
import random
import string
import uuid

import pytest

from distlogcfg._records.redaction.finder import masked
from distlogcfg._records.redaction.redactor import Redactor
from distlogcfg._records.redaction.value_tests import is_random

HEX = "9f2c41d7" + "be05a6c3" * 4
BASE64 = "q7Zr/Lw2" + "Vx0p+Kd9TmYe" * 3 + "=="


@pytest.mark.parametrize(
    "text",
    [
        "hf_key: model.layers.12.mlp.weight",
        "hf_key=embed_tokens megatron_key=decoder.layers.0.self_attention.linear_qkv.layer_norm_weight",
        "missing_hf_keys=['lm_head.weight']",
        "unexpected_keys: ['bert.encoder.layer.11.intermediate.dense.weight', 'bias']",
        "key=base_model.model.model.layers.0.self_attn.q_proj.lora_A.default.weight",
        "key: Qwen2VLForConditionalGeneration token='<|reserved_special_token_250|>'",
        "private_keys=['bert.embeddings.LayerNorm.weight'] secret_key: train/loss",
        "Key='checkpoints/2026-03-02/run-3fa94c21/model_step00012000.safetensors'",
        "run_key=llama3_8b_lr0p0001_bs256_20260302_091504",
        "loss_secret=nan loss_secret=-inf loss_secret: 1.5e-05 {'loss_secret': 0.12345678901}",
        "f1 PASSWORD=0.931",
        "PASSWORD=0.931,EMAIL=0.88 PASSWORD: 93.125% PASSWORD = 0.93±0.01 {'f1_PASSWORD': 1.0}",
        "f1:\n  PASSWORD: 0.9\n  API_KEY: nan",
        "after login sbatch -p a100",
        "on the login node, run: sbatch -N 2 -p a100 job.sh",
        "ann@login:~$ srun -u -p debug python train.py",
        "wandb login --relogin; mkdir -p out",
        "huggingface-cli login and then salloc -p gpu",
        "ACCAGTTCGATTGCAGGTCA ACCAGUUCGAUUGCAGGUCA guide=ACCAGTTCGNTTGCAGGTCA",
        "AKIAGLLLAVSPQEGKWYTR",
        f"cache_key={HEX} cacheKey: {HEX} public key: {BASE64} hit for key {HEX}",
        "    boxes[key] = BoundingBoxes2D.from_json(boxes[key])",
        f"s3_key=runs/{HEX}/model.pt keys: /torch.rendezvous.{uuid.UUID(HEX[:32])}",
        "WANDB_KEY=$2",
        f"│ commit │ {HEX} │",
    ],
)
def test_ordinary_output_stays(text):
    assert masked(text) == text


@pytest.mark.parametrize("secret", [HEX, HEX.upper(), BASE64, str(uuid.UUID(HEX[:32])), f"local-{HEX}"])
@pytest.mark.parametrize(
    "template",
    [
        'wandb.login(key="...")',
        "KAGGLE_KEY=... python train.py",
        "export AZURE_STORAGE_KEY='...'",
        "os.environ['ANY_NEW_KEY'] = '...'",
        '{"username": "ann", "key": "..."}',
        '"{\\"storageKey\\": \\"...\\"}"',
        "upload.py --key ... --port 80",
        "['upload.py', '--storage-key', '...']",
        "  storage_key ................ ...",
        "│ api_key │ ... │",
        f"┃ api_key{' ' * 60}┃ ... ┃",
        "║token║...║",
        "│\x1b[36m \x1b[0m\x1b[36mapi_key\x1b[0m\x1b[36m \x1b[0m│\x1b[35m \x1b[0m\x1b[35m...\x1b[0m",
        "hf_key: ...",
        "key=loss storage_key=...",
    ],
)
def test_a_random_value_is_masked_after_any_key(template, secret):
    before, _, after = template.rpartition("...")
    assert masked(before + secret + after) == f"{before}***{after}"


@pytest.mark.parametrize(
    "template",
    [
        "docker login -p ... -u bob",
        "docker login registry.example.com -u bob -p ...",
        "docker login myregistry --username bob -p ...",
        "docker login localhost -p ...",
        "docker login -u 'bob smith' myregistry -p ...",
        "docker login myregistry -p ... -u bob",
        "docker login $REGISTRY -p ...",
        "az login --service-principal \\\n  -u app -p ... --tenant x",
        "['oc', 'login', 'https://example.com:6443', '-p', '...']",
        "on the login node: docker login -u bob -p ...",
    ],
)
def test_the_password_of_a_real_login_is_masked(template):
    assert masked(template.replace("...", "a100")) == template.replace("...", "***")


@pytest.mark.parametrize("secret", ["correct.horse.battery", "hunter2/xyz", "prod.abc123", "1234"])
def test_after_a_keys_own_name_a_value_need_not_be_random(secret):
    assert masked(f"client_secret={secret}") == "client_secret=***"


def test_fields_follow_the_same_rule():
    kept = {"hf_key": "model.norm.weight", "loss_secret": "NaN", "key": "loss", "cache_key": HEX, "token": 17}
    secrets = {"key": HEX, "KAGGLE_KEY": HEX, "password": "abc/def", "api_key": "abc"}
    kept.update(secrets=3, missing_keys=["lm_head.weight"])
    secrets.update(wandb_key=f"{HEX}\n", openai_keys=[HEX], cache_token=HEX, db_password=123)
    assert Redactor().data([kept, secrets]) == [kept, dict.fromkeys(secrets, "***")]


@pytest.mark.parametrize(
    "make",
    [
        lambda source: source.randbytes(16).hex(),
        lambda source: base64.b64encode(source.randbytes(30)).decode(),
        lambda source: base64.urlsafe_b64encode(source.randbytes(32)).decode(),
        lambda source: "".join(source.choices(string.ascii_letters + string.digits, k=25)),
        lambda source: "".join(source.choices(string.ascii_lowercase + string.digits, k=32)),
    ],
    ids=["hex", "base64", "url-safe", "letters and digits", "lower case"],
)
def test_hardly_any_random_key_passes_for_words(make):
    source = random.Random(0)
    assert sum(not is_random(make(source)) for _ in range(3000)) <= 6
