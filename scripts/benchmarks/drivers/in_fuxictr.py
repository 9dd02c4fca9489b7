"""Time FuxiCTR, from PYTHONPATH, at the sizes of one of our runs: TASK DATA CONFIG THREADS..."""

import itertools
import json
import sys
import time

import model_zoo
import numpy as np
import torch
from fuxictr.features import FeatureMap

CLASSES = ["xDeepFM", "FFM", "LR", "FM", "DNN", "DeepFM", "DCN", "DCNv2", "FinalMLP"]
OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "adagrad": "Adagrad", "sgd": "SGD"}
# Its names for our settings. Each model takes those that it knows.
ARGUMENTS = {
    "embed_dim": ["embedding_dim"],
    "H_size_list": ["cin_hidden_units"],
    "hidden_dim_list": [
        *("hidden_units", "dnn_hidden_units", "parallel_dnn_hidden_units", "mlp1_hidden_units"),
    ],
    "second_dim_list": ["mlp2_hidden_units"],
    "cross_depth": ["num_cross_layers"],
    "heads": ["num_heads"],
}
LEAST_SECONDS = 2


def prepare(folder, config):
    from fuxictr.datasets.criteo import CustomizedFeatureProcessor
    from fuxictr.preprocess import build_dataset

    data, token = config["data"], {"active": True, "type": "categorical"}
    columns = [
        token | {"name": data["numeric"], "dtype": "float", "preprocess": "convert_to_bucket"},
        token | {"name": data["categorical"], "dtype": "str"},
    ]
    files = {f"{split}_data": f"{folder}/{split}.csv" for split in ("train", "valid", "test")}
    started = time.perf_counter()
    label = {"name": data["label"], "dtype": "float"}
    processor = CustomizedFeatureProcessor(columns, label, "benchmark", data_root=".")
    build_dataset(processor, **files, min_categr_count=data["min_count"])
    return {"seconds": time.perf_counter() - started}


def build(arrays, config):
    settings, features = config["model"], FeatureMap("benchmark", ".")
    for index, (size, tokens) in enumerate(zip(arrays["sizes"], arrays["tokens"], strict=True)):
        feature = {"source": "", "type": "categorical", "vocab_size": int(size)}
        if tokens > 1:
            pooled = {"feature_encoder": "layers.MaskedAveragePooling()", "padding_idx": 0}
            feature |= {"type": "sequence", "max_len": int(tokens), **pooled}
        features.features[f"f{index}"] = feature
    features.labels, features.num_fields = ["label"], len(features.features)
    features.default_emb_dim = settings.get("embed_dim")
    sizes = {name: settings[key] for key in ARGUMENTS.keys() & settings for name in ARGUMENTS[key]}
    (name,) = (name for name in CLASSES if name.lower() == settings["name"])
    return getattr(model_zoo, name)(
        features,
        optimizer=OPTIMIZERS[config["optimizer"]["name"]],
        learning_rate=config["optimizer"]["lr"],
        loss="binary_crossentropy",
        metrics=["logloss"],
        model_root=".",
        verbose=0,
        **sizes,
    )


def batches(arrays, split, size):
    ids, labels = (torch.tensor(arrays[f"{split}_{part}"]) for part in ("ids", "labels"))
    for rows in torch.randperm(len(ids)).split(size):
        fields = enumerate(ids[rows].long().split(arrays["tokens"].tolist(), 1))
        yield {f"f{index}": field.squeeze(1) for index, field in fields} | {"label": labels[rows]}


def loss(model, batch):
    return model.loss_fn(model(batch)["y_pred"], model.get_labels(batch), reduction="mean")


def step(model, batch):
    model.optimizer.zero_grad()
    loss(model, batch).backward()
    model.optimizer.step()


def rate(work, model, given, least_seconds):
    rows, started = 0, time.perf_counter()
    for batch in given:
        work(model, batch)
        rows += len(batch["label"])
        if time.perf_counter() - started > least_seconds:
            break
    return rows / (time.perf_counter() - started)


def measure(task, arrays, config, thread_counts):
    torch.manual_seed(config["seed"])
    size, model = config["trainer"]["batch_size"], build(arrays, config)
    work = torch.no_grad()(loss) if task == "scoring" else step
    model.train(task != "scoring")
    few = itertools.cycle(list(itertools.islice(batches(arrays, "train", size), 16)))
    torch.set_num_threads(thread_counts[0])
    work(model, next(few))
    rates = {}
    for threads in thread_counts:
        torch.set_num_threads(threads)
        rates[threads] = rate(work, model, few, LEAST_SECONDS)
    best, logloss = max(rates, key=rates.get), None
    if task == "epoch":
        torch.set_num_threads(best)
        model = build(arrays, config)
        rates[best] = rate(step, model, list(batches(arrays, "train", size)), float("inf"))
        model.eval()
        with torch.no_grad():
            total = sum(loss(model, b) * len(b["label"]) for b in batches(arrays, "valid", size))
        logloss = float(total) / len(arrays["valid_labels"])
    return {"rate": rates[best], "threads": [best], "logloss": logloss}


if __name__ == "__main__":
    task, data, config, *threads = sys.argv[1:]
    if task == "prepare":
        answer = prepare(data, json.loads(config))
    else:
        answer = measure(task, dict(np.load(data)), json.loads(config), list(map(int, threads)))
    print(json.dumps(answer))
