"""Train xDeepFM or FFM as their formulas are printed, with dense `torch.optim` updates."""

import itertools
import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as logloss


class Literal(nn.Module):
    def __init__(self, sizes, settings):
        super().__init__()
        self.is_ffm, self.dim = settings["name"] == "ffm", settings["embed_dim"]
        fields, features = len(sizes), int(sizes.sum())
        self.register_buffer("firsts", sizes.cumsum(0) - sizes)
        self.register_buffer("pairs", torch.triu_indices(fields, fields, 1))
        self.bias = nn.Parameter(torch.zeros(()))
        self.linear = nn.Embedding(features, 1)
        self.table = nn.Embedding(features, self.dim * (fields if self.is_ffm else 1))
        nn.init.zeros_(self.linear.weight)
        nn.init.normal_(self.table.weight, std=settings["init_std"])
        if not self.is_ffm:
            maps = itertools.pairwise([fields, *settings["H_size_list"]])
            self.cin = nn.ModuleList(nn.Conv1d(fields * h, out, 1) for h, out in maps)
            self.readout = nn.Linear(sum(settings["H_size_list"]), 1)
            widths = [fields * self.dim, *settings["hidden_dim_list"]]
            hidden = (nn.Sequential(nn.Linear(*w), nn.ReLU()) for w in itertools.pairwise(widths))
            self.dnn = nn.Sequential(*hidden, nn.Linear(widths[-1], 1))

    def forward(self, ids):
        ids = ids + self.firsts
        x, logits = self.table(ids), self.bias + self.linear(ids).sum((1, 2))
        if self.is_ffm:
            (i, j), v = self.pairs, x.unflatten(2, (-1, self.dim))
            return logits + (v[:, i, j] * v[:, j, i]).sum((1, 2))
        maps, sums = x, []
        for layer in self.cin:
            maps = layer(torch.einsum("bid,bhd->bihd", x, maps).flatten(1, 2))
            sums.append(maps.sum(2))
        return logits + (self.readout(torch.cat(sums, 1)) + self.dnn(x.flatten(1)))[:, 0]


def optimizer(parameters, rule, lr, settings):
    if rule == "adagrad":
        start = settings["initial_accumulator"]
        return torch.optim.Adagrad(parameters, lr, initial_accumulator_value=start)
    return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[rule](parameters, lr)


def main(arrays, config):
    device, rules, size = config["device"], config["optimizer"], config["trainer"]["batch_size"]
    torch.manual_seed(config["seed"])
    ids, labels, valid_ids, valid_labels = (
        torch.tensor(arrays[name], device=device)
        for name in ("train_ids", "train_labels", "valid_ids", "valid_labels")
    )
    model = Literal(torch.tensor(arrays["sizes"]), config["model"]).to(device)
    model.bias.data = labels.float().mean().logit()
    tables = {model.linear.weight, model.table.weight}
    optimizers = [
        optimizer(list(tables), rules["table_rule"], rules["table_lr"], rules),
        optimizer(list(set(model.parameters()) - tables), rules["name"], rules["lr"], rules),
    ]
    model(ids[:size]).sum().backward()  # loads the kernels
    model.bias.item()  # waits for the device
    started = time.perf_counter()
    for _ in range(config["trainer"]["epochs"]):
        for rows in torch.randperm(len(ids), device=device).split(size):
            model.zero_grad()
            logloss(model(ids[rows]), labels[rows].float()).backward()
            for rule in optimizers:
                rule.step()
    model.bias.item()
    rate = config["trainer"]["epochs"] * len(ids) / (time.perf_counter() - started)
    with torch.no_grad():
        logits = torch.cat([model(part) for part in valid_ids.split(size)])
    print(json.dumps({"rate": rate, "logloss": logloss(logits, valid_labels.float()).item()}))


main(np.load(sys.argv[1]), json.loads(sys.argv[2]))
