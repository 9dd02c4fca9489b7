"""Naming each variant by the settings that set it apart from the others."""

from collections.abc import Sequence

from ctrbench.comparison.discovery import CODE, VERSION, Run
from ctrbench.comparison.variants import Variant, comparable, written


def label_keys(variants: Sequence[Variant]) -> list[str]:
    """Of the keys that vary: the model, its code, those that users typed, and any more needed."""
    typed = {"model", CODE, VERSION}.union(*(run.overrides for v in variants for run in v.runs))
    varying, shorthands = _varying_keys(variants), _shorthand_keys(variants)
    keys = [key for key in varying if key in typed]
    for key in varying:
        tells_more_apart = _count_distinct(variants, [*keys, key]) > _count_distinct(variants, keys)
        if tells_more_apart and key not in shorthands:
            keys.append(key)
    return keys


def accompanying_keys(variants: Sequence[Variant], shown: Sequence[str]) -> list[str]:
    """Settings of every variant that change along with `shown`, such as a model's default rate."""
    redundant = {*shown, *_shorthand_keys(variants), "model._target_"}
    for variant in variants:
        for key, shorthands in variant.shorthands.items():
            if any(shorthand in shown for shorthand in shorthands):
                redundant.add(key)
    return [
        key
        for key in _varying_keys(variants)
        if key not in redundant and all(key in variant.values for variant in variants)
    ]


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """`model.embed_dim` → `embed_dim`, unless another of `keys` ends the same way."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}


def variant_label(variant: Variant, keys: Sequence[str]) -> str:
    """Such as `model=ffm embed_dim=4`."""
    pairs = [
        f"{name}={written(variant.values[key])}"
        for key, name in short_names(keys).items()
        if key in variant.values
    ]
    return " ".join(pairs) or "default"


def run_label(run: Run) -> str:
    """The settings that the user gave a run, as on its command line."""
    return " ".join(f"{key}={written(value)}" for key, value in run.overrides.items())


def _varying_keys(variants: Sequence[Variant]) -> list[str]:
    keys = ["model", "optimizer", *(key for variant in variants for key in variant.values)]
    if _count_distinct(variants, ["model", CODE]) == _count_distinct(variants, ["model"]):
        keys = [key for key in keys if key != CODE]  # that two models differ in it is no news
    return [key for key in dict.fromkeys(keys) if _count_distinct(variants, [key]) > 1]


def _shorthand_keys(variants: Sequence[Variant]) -> set[str]:
    """Keys that only stand for other settings, and so are shown only where a user typed them."""
    return {"experiment"}.union(
        *(shorthands for variant in variants for shorthands in variant.shorthands.values())
    )


def _count_distinct(variants: Sequence[Variant], keys: Sequence[str]) -> int:
    """How many variants can be told apart by `keys` alone."""
    return len({tuple(comparable(variant.values.get(key)) for key in keys) for variant in variants})
