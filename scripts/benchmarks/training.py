"""Workloads that time the training step."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks import inputs, peers
from benchmarks.bench import Bench, NotMeasured, Side
from benchmarks.table import OURS, Figure, print_rows
from ctrbench.runs.folder import RunFolder

EPOCH = ["trainer.batch_size=4096", "trainer.epochs=1"]
FFM = ["model=ffm", "model.embed_dim=4", "optimizer=adagrad", "trainer.epochs=3"]


def xdeepfm(cin: Sequence[int] = (16, 16), dnn: int = 3, dim: int = 10) -> list[str]:
    sizes = {"embed_dim": dim, "H_size_list": list(cin), "hidden_dim_list": [400] * dnn}
    words = (f"model.{key}={value}".replace(" ", "") for key, value in sizes.items())
    return ["model=xdeepfm", *words, *EPOCH]


SMALL, PAPER = xdeepfm(), xdeepfm([200] * 3, dnn=2)


def rate(bench: Bench, *words: str) -> Figure:
    run, _ = bench.train(*words)
    result, logloss = run.result, run.history[-1]["valid_logloss"]
    speed = result["timing"]["train_rows_per_s"]
    return Figure(speed, "rows/s", logloss, result["peak_memory_mb"], run=run)


def share(bench: Bench, run: RunFolder) -> str:
    """How near a run came to what bounds it: memory where the model is all tables."""
    result = run.result
    speed = result["timing"]["train_rows_per_s"]
    if run.config["trainer"]["threads"] != bench.rates["threads"]:
        return ""
    if result["model"] in ("lr", "fm", "ffm"):
        row_bytes = 4 * result["fields"] * result["parameters"] / result["features"]
        return f"{2 * row_bytes * speed / bench.rates['bytes']:.0%} of memory"
    flops = bench.driver("count_flops.py", run.path).answer
    return f"{flops * speed / bench.rates['flops']:.0%} of matrix products"


def race(
    bench: Bench, title: str, words: list[str], others: dict[str, Side] | None = None
) -> dict[str, Figure | str]:
    others = others or {"FuxiCTR": peers.fuxictr(bench)}
    return bench.line(title, partial(rate, bench, *words), others, partial(share, bench))


def small(bench: Bench) -> None:
    """xDeepFM with D 10, CIN 16×2 and DNN 400×3, against FuxiCTR"""
    race(bench, f"**small**, {bench.rows:,} rows", SMALL + inputs.criteo(bench, bench.rows))


def paper(bench: Bench) -> None:
    """xDeepFM with D 10, CIN 200×3 and DNN 400×2, on a tenth of the rows"""
    rows = bench.rows // 10
    race(bench, f"**paper**, {rows:,} rows", PAPER + inputs.criteo(bench, rows))


def ffm(bench: Bench) -> None:
    """FFM with k 4 and AdaGrad for 3 epochs, against libffm and xLearn"""
    histories, words = {}, FFM + inputs.criteo(bench, bench.rows)

    def ours() -> Figure:
        figure = rate(bench, *words)
        histories[figure.value] = figure.run.history, figure.run.result["train_rows"]
        return figure

    others = {"libffm": peers.libffm(bench), "xLearn": peers.xlearn(bench)}
    best = bench.line(f"**ffm**, {bench.rows:,} rows", ours, others, partial(share, bench))
    if isinstance(goal := best["xLearn"], Figure):
        speed = best[OURS].value
        history, rows = histories[speed]
        reached = [
            Figure(entry["epoch"] * rows / speed, "s", entry["valid_logloss"])
            for entry in history
            if entry["valid_logloss"] <= goal.logloss
        ]
        theirs = Figure(3 * rows / goal.value, "s", goal.logloss, note=goal.note)
        sides = {OURS: reached[0] if reached else "not reached", "xLearn": theirs}
        print_rows("ffm, training time to xLearn's logloss", sides)


def logloss(bench: Bench) -> None:
    """small, with FuxiCTR taking the same steps: a whole epoch on a fifth of the rows"""
    rows, others = bench.rows // 5, {"FuxiCTR": peers.fuxictr(bench, "epoch")}
    race(bench, f"small, equal steps on {rows:,} rows", SMALL + inputs.criteo(bench, rows), others)


def _grid(bench: Bench, lines: dict[str, list[str]], data: list[str] | None = None) -> None:
    for title, words in lines.items():
        race(bench, title, words + (data or inputs.criteo(bench, bench.rows // 5)))


def _both(change: str, dim: int | None = None) -> dict[str, list[str]]:
    ffm = ["model=ffm", f"model.embed_dim={dim or 4}", "optimizer=adagrad", *EPOCH]
    return {f"small, {change}": xdeepfm(dim=dim or 10), f"ffm, {change}": ffm}


def fields(bench: Bench) -> None:
    """small and ffm on 3 to 100 fields of ids, and with multi-valued fields"""
    rows = bench.rows // 5
    for count in (3, 10, 24, 100):
        _grid(bench, _both(f"{count} fields"), inputs.ids(bench, rows, count, 10_000))
    _grid(bench, _both("4 of 24 fields multi-valued"), inputs.ids(bench, rows, 24, 10_000, multi=4))


def dims(bench: Bench) -> None:
    """small and ffm with embed_dim 1 to 32"""
    for dim in (1, 4, 5, 16, 32):
        _grid(bench, _both(f"D {dim}", dim))


def depths(bench: Bench) -> None:
    """small with CIN depth 1 to 6, and with an activation"""
    lines = {f"small, CIN depth {depth}": xdeepfm([16] * depth) for depth in range(1, 7)}
    _grid(bench, lines | {"small, ReLU in our CIN": [*SMALL, "model.cin_activation=relu"]})


def optimizers(bench: Bench) -> None:
    """small and ffm with each optimizer"""
    for name in ("adam", "adamw", "adagrad", "sgd"):
        lines = {f"small, {name}": SMALL, f"ffm, {name}": ["model=ffm", *EPOCH]}
        _grid(bench, {title: [*words, f"optimizer={name}"] for title, words in lines.items()})


def models(bench: Bench) -> None:
    """each model at its default size"""
    names = ("lr", "fm", "ffm", "dnn", "deepfm", "dcn", "dcnv2", "finalmlp", "xdeepfm")
    _grid(bench, {f"model={name}": [f"model={name}", *EPOCH] for name in names})


def threads(bench: Bench) -> None:
    """small and ffm with one thread on both sides"""
    _grid(bench, {"small, 1 thread": [*SMALL, "trainer.threads=1"]})
    words = [*FFM, "trainer.threads=1", *inputs.criteo(bench, bench.rows // 5)]
    race(bench, "ffm, 1 thread", words, {"libffm": peers.libffm(bench)})


def vocabulary(bench: Bench) -> None:
    """the cost of a step with 10 million features, against 100,000"""

    def sized(words: list[str], features: int, _: object = None) -> Figure:
        figure = rate(bench, *words, *inputs.ids(bench, bench.rows * 2 // 3, 39, features))
        figure.note = f"{figure.run.result['features']:,} features"
        return figure

    for name, words in {"small": SMALL, "fm": ["model=fm", *EPOCH]}.items():
        others = {"ctrbench, few features": partial(sized, words, bench.rows // 10)}
        others["FuxiCTR"] = peers.fuxictr(bench)
        bench.line(f"{name}, many features", partial(sized, words, 100 * bench.rows), others)


def _needing(bench: Bench, ability: str, lack: str, words: list[str]) -> Callable[[], Figure]:
    def ours() -> Figure:
        if not bench.rates[ability]:
            raise NotMeasured(lack)
        return rate(bench, *words)

    return ours


def bf16(bench: Bench) -> None:
    """small and paper with trainer.precision=bf16, against float32"""
    for name, model in {"small": SMALL, "paper": PAPER}.items():
        words = model + inputs.criteo(bench, bench.rows // 5)
        ours = _needing(bench, "bf16", "no bf16 hardware", [*words, "trainer.precision=bf16"])
        others = {"ctrbench, float32": lambda _, words=words: rate(bench, *words)}
        bench.line(f"{name}, bf16", ours, others)


def gpu(bench: Bench) -> None:
    """paper and ffm on a GPU, against the literal PyTorch form"""
    for name, model in {"paper": PAPER, "ffm": FFM}.items():
        words = [*model, "device=cuda", *inputs.criteo(bench, bench.rows)]
        others = {"literal PyTorch": partial(peers.literal, bench)}
        title = f"{name} on {bench.rates['gpu'] or 'a GPU'}"
        bench.line(title, _needing(bench, "gpu", "no GPU", words), others)
