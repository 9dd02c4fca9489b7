"""Every setting but the models' own, with its default, its range and its meaning.

`None` means that a value follows the data or the model. The `Resolved` types have those filled in.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from ctrbench.config.validation import Section, setting
from ctrbench.errors import UserError

SYNTHETIC = "criteo-synthetic"
MAX_CELL_VALUES = 10_000

Role = Literal["categorical", "numeric", "integer", "multi", "timestamp"]
ROLES: tuple[str, ...] = get_args(Role)
NumericEncoding = Literal["interpolated", "buckets", "log_squared", "linear"]
Rule = Literal["adam", "adamw", "adagrad", "sgd"]
Count = Annotated[int, Field(ge=1)]
Size = Annotated[Count, Field(le=2**30)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Part = Annotated[float, Field(gt=0, lt=1)]


def _such_that(holds: Callable[[str], object], fix: str) -> AfterValidator:
    def check(text: str) -> str:
        if not holds(text):
            raise ValueError(fix)
        return text

    return AfterValidator(check)


def _character_or(word: str) -> AfterValidator:
    return _such_that(
        lambda text: text == word or (len(text) == 1 and text.isascii()),
        f"one ASCII character, or {word}",
    )


def _is_codec(name: str) -> bool:
    try:
        "".encode(name)
    except LookupError:
        return False
    return True


class Source(Section):
    """Where the rows lie. The same rows elsewhere, or under another name, are the same data."""

    name: str = setting("table", "What the data set is called in folders and tables")
    path: str | None = setting(
        None, "A file, folder or glob. It also supplies the splits that have no path of their own"
    )
    valid_path: str | None = setting(None, "The validation rows; by default a part of `path`")
    test_path: str | None = setting(None, "The test rows; by default a part of `path`")


class Parsing(Section):
    """How a cell is read."""

    missing: list[str] = setting([], 'Cells that mean "missing", besides an empty one')
    decimal: Literal["point", "comma"] | None = setting(
        None, "The decimal mark; by default told from each column's numbers"
    )
    time_format: str | None = setting(
        None, "A strptime format for times, or `unix`; by default told from each column's cells"
    )


class Reading(Parsing):
    """How a file is written. A file to score may differ in these from the training files."""

    format: Literal["text", "parquet", "libffm"] | None = setting(
        None, "`text` is CSV or TSV, and `libffm` covers libfm; by default told from the content"
    )
    separator: Annotated[str, _character_or("tab")] | None = setting(
        None, "The character between cells, or `tab`; by default told from the content"
    )
    quote: Annotated[str, _character_or("none")] | None = setting(
        None, "The character that quotes a cell, or `none`; by default told from the content"
    )
    encoding: Annotated[str, _such_that(_is_codec, "one such as utf-8, utf-16 or cp1252")] = (
        setting("utf-8", "The character encoding of text files")
    )
    columns: list[str] = setting([], "Column names, in order, for files that have no header")
    header: bool | None = setting(
        None, "Whether files have a header. With `true`, `columns` replaces the header's names"
    )
    row_names: bool = setting(False, "Each row starts with a number that the header does not name")
    pad_rows: bool = setting(False, "Rows may leave out their last cells, which are then missing")
    label: str | None = setting(None, "The label column")
    positive: str | None = setting(
        None, "The label of a click, where labels are not 0/1, -1/1 or true/false"
    )
    negative: list[str] = setting(
        [], "With `positive`, the labels of the other rows; by default the one other label"
    )
    weight: str | None = setting(None, "A column of row weights, for the loss and the metrics")
    group: str | None = setting(
        None, "A column, such as the user, within whose values group AUC is taken"
    )

    @model_validator(mode="after")
    def _check_reading(self) -> Self:
        if self.header is False and not self.columns:
            raise UserError("data.header is false, so list the columns' names in data.columns")
        if self.negative and self.positive is None:
            raise UserError("data.negative needs data.positive; name the label of a click")
        return self


class Roles(Section):
    """Which columns are learned from, and as what."""

    categorical: list[str] = setting([], "Columns whose cells are tokens, compared as text")
    numeric: list[str] = setting([], "Columns of numbers")
    integer: list[str] = setting(
        [], "Columns that may be ids or counts: numeric, and each frequent value has a token too"
    )
    multi: list[str] = setting([], "Columns with several tokens in a cell")
    timestamp: list[str] = setting(
        [], "Columns of times, each of which gives one field per entry of `time_parts`"
    )
    ignore: list[str] = setting([], "Columns to leave out, even where another list names them")
    infer: bool = setting(
        True, "Whether columns that no list names get an inferred role, or are left out"
    )


class Encoding(Section):
    """How cells become ids."""

    min_count: Size | None = setting(
        None, 'A token seen fewer times in the training rows is "unknown"'
    )
    hash_buckets: Size | None = setting(
        None, "Hash each field's tokens into at most this many buckets"
    )
    numeric_encoding: NumericEncoding | None = setting(
        None, "How numbers become ids. The last two are for the published recipes"
    )
    numeric_bins: Annotated[Size, Field(ge=2)] | None = setting(
        None, "The most quantile knots or buckets that a numeric field has"
    )
    exact_numbers: bool = setting(
        False, "Treat every `numeric` column as an `integer` one: frequent values get a token"
    )
    merge_missing: bool = setting(
        False, 'Missing cells, and zero under `log_squared`, are "unknown", as in published recipes'
    )
    multi_separator: Annotated[str, _such_that(len, "a character")] | None = setting(
        None, "What separates a `multi` cell's tokens; by default the commonest of `^|;,` and space"
    )
    pooling: Literal["mean", "sum"] = setting("mean", "How a `multi` cell's vectors are combined")
    max_values: Annotated[Count, Field(le=MAX_CELL_VALUES)] = setting(
        256, "The most tokens of a `multi` cell that count; a longer cell keeps its last ones"
    )
    time_parts: list[Literal["hour", "weekday", "weekend"]] = setting(
        ["hour", "weekday"], "The fields made from a `timestamp` column", min_length=1
    )
    statistics: Literal["none", "fields", "pairs"] | None = setting(
        None, "Counts and click rates as further fields, of single fields or of the best pairs too"
    )
    ordered_statistics: bool | None = setting(
        None, "Count only from rows before a training row, in a random order if they have no times"
    )
    crosses: list[Annotated[list[str], Field(min_length=2)]] = setting(
        [], "Fields to combine into further ones, as in `[[site,hour]]`"
    )

    @model_validator(mode="after")
    def _check_encoding(self) -> Self:
        if self.ordered_statistics and self.statistics in (None, "none"):
            raise UserError(
                "data.ordered_statistics has no effect without data.statistics; drop it"
            )
        for key in ("numeric_bins", "exact_numbers"):
            if getattr(self, key) and self.numeric_encoding in ("log_squared", "linear"):
                raise UserError(
                    f"data.{key} has no effect with "
                    f"data.numeric_encoding={self.numeric_encoding}; drop one of them"
                )
        return self


class Splitting(Section):
    """Which rows train, validate and test."""

    split: Literal["auto", "time", "random"] = setting(
        "auto", "How rows are held out; `auto` is by time where a column has the events' times"
    )
    time: str | None = setting(None, "The column of the events' times; by default it is looked for")
    valid_share: Part = setting(0.1, "The share of `path` that validates")
    test_share: Part = setting(0.1, "The share of `path` that tests")
    valid_from: str | None = setting(None, "The time at which the validation rows start")
    test_from: str | None = setting(None, "The time at which the test rows start")
    find_copies: bool = setting(
        True, "Keep the copies of an event in one split. Published recipes take theirs as they are"
    )
    negative_rate: Share = setting(
        1.0, "The share of training rows without a click that is kept. Scores are corrected for it"
    )


class DataSettings(Splitting, Encoding, Roles, Reading, Source):
    prefix: ClassVar[str] = "data."

    def require_files(self) -> None:
        """What a run on files needs, and rows in memory do not."""
        has_own_rows = self.name in ("criteo", SYNTHETIC)
        if self.path is None and (self.valid_path or self.test_path or not has_own_rows):
            raise UserError("data.path is not set; name the file, folder or glob to train on")
        if self.path is not None and self.name == SYNTHETIC:
            raise UserError(f"{SYNTHETIC} is generated; use data=criteo to read {self.path}")
        if self.label is None:
            raise UserError("data.label is not set; name the label column, as in data.label=click")

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        for split in ("valid", "test"):
            keys = (f"{split}_{how}" for how in ("path", "from", "share"))
            given = [k for k in keys if getattr(self, k) != DataSettings.model_fields[k].default]
            if len(given) > 1:
                raise UserError(
                    f"data.{given[0]} and data.{given[1]} both choose those rows; give one"
                )
            if self.split == "random" and f"{split}_from" in given:
                raise UserError(f"data.{split}_from splits by time; drop it or data.split=random")
        if self.valid_share * (not self.valid_path) + self.test_share * (not self.test_path) >= 1:
            raise UserError("data.valid_share and data.test_share leave no rows to train on")
        return self


class OptimizerSettings(Section):
    prefix: ClassVar[str] = "optimizer."

    name: Literal["auto", Rule] = setting("auto", "The update rule; `auto` follows the model")
    lr: Positive | None = setting(None, "The learning rate")
    weight_decay: NonNegative | None = setting(
        None, "L2 on the parameters outside the tables (decoupled under `adamw`)"
    )
    table_rule: Rule | None = setting(None, "Another rule for the tables")
    table_lr: Positive | None = setting(
        None, "The tables' learning rate; by default `lr` where that is given for the same rule"
    )
    table_lr_growth: Annotated[float, Field(ge=1)] | None = setting(
        None, "The vectors' rate doubles with each epoch, until it is this many times `table_lr`"
    )
    table_decay: NonNegative | None = setting(None, "L2 on the tables (decoupled under `adamw`)")
    table_prior: NonNegative | None = setting(
        None, "L2 that weighs as much on a rare feature as on a common one, under sparse `adagrad`"
    )
    linear_lr: Positive | None = setting(
        None, "The linear term's learning rate; by default `table_lr` where that is given"
    )
    linear_decay: NonNegative | None = setting(
        None, "L2 on the linear term; by default `table_decay` where that is given"
    )
    table_updates: Literal["sparse", "dense"] = setting(
        "sparse", "`sparse` updates only a batch's rows; `dense` all, as `torch.optim` does"
    )
    initial_accumulator: NonNegative | None = setting(
        None, "Where AdaGrad's sums of squared gradients start. More holds rare features back"
    )
    clip_norm: NonNegative = setting(
        0.0, "The most that the norm of all gradients, L2 included, may be; 0 for no limit"
    )

    @model_validator(mode="after")
    def _check_adagrad_settings(self) -> Self:
        table_rule = self.table_rule or self.name.replace("auto", "adagrad")
        if self.initial_accumulator is not None and "adagrad" not in (self.name, table_rule):
            raise UserError("optimizer.initial_accumulator is for adagrad alone; drop it")
        if self.table_prior and (table_rule, self.table_updates) != ("adagrad", "sparse"):
            raise UserError(
                "optimizer.table_prior is for sparse adagrad; use optimizer.table_decay"
            )
        return self


class TrainerSettings(Section):
    prefix: ClassVar[str] = "trainer."

    epochs: Count | None = setting(None, "The most passes over the training rows")
    batch_size: Count | None = setting(None, "Rows in a step, over all processes together")
    evals_per_epoch: Count | None = setting(
        None, "How often in an epoch the validation rows are scored and a checkpoint is written"
    )
    patience: Count | None = setting(
        None, "Stop after this many evaluations in a row without a new best"
    )
    monitor: Literal["logloss", "auc", "auc-logloss", "group_auc"] = setting(
        "logloss", 'The validation metric that decides what is "best"'
    )
    lr_decay: Share = setting(
        1.0, "Multiply the learning rates by this after each evaluation without a new best"
    )
    average: NonNegative | None = setting(
        None, "Keep a moving average of the weights over about this many epochs; 0 for none"
    )
    threads: Count | None = setting(None, "CPU threads; by default all that the process may use")
    precision: Literal["float32", "bf16", "tf32"] = setting(
        "float32", "Of the matrix products in training; `tf32` is for GPUs"
    )
    memory_limit_gb: Positive | None = setting(
        None, "Refuse a run that needs more memory than this; by default, than is available"
    )
    tensorboard: bool = setting(False, "Write TensorBoard events to the run's folder")


class Settings(Section):
    """Everything that defines one run."""

    data: DataSettings = Field(default_factory=DataSettings)
    # `name`, `_target_` (the class), and the arguments of its constructor after `feature_dict`.
    model: dict[str, Any] = Field(default_factory=dict)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    trainer: TrainerSettings = Field(default_factory=TrainerSettings)
    device: str = setting("auto", "`auto` (a GPU if there is one), `cpu`, `cuda` or `cuda:N`")
    seed: int = setting(
        1, "Changes the first weights and the order of rows, never the split", ge=0, le=2**32 - 1
    )
    init_from: str | None = setting(None, "A finished run to warm-start from")
    outputs: str = setting(
        "outputs", "The folder in which runs and sweeps get their own folders", exclude=True
    )


SECTIONS: dict[str, type[Section]] = {
    "data": DataSettings,
    "optimizer": OptimizerSettings,
    "trainer": TrainerSettings,
}
PATHS = ("data.path", "data.valid_path", "data.test_path", "init_from", "outputs")


class ResolvedData(DataSettings):
    min_count: int
    numeric_encoding: NumericEncoding
    statistics: Literal["none", "fields", "pairs"] = "none"
    ordered_statistics: bool = False


class ResolvedOptimizer(OptimizerSettings):
    name: Rule
    table_rule: Rule
    lr: float
    table_lr: float
    linear_lr: float
    weight_decay: float
    table_lr_growth: float
    table_decay: float
    table_prior: float
    linear_decay: float


class ResolvedTrainer(TrainerSettings):
    epochs: int
    batch_size: int
    evals_per_epoch: int
    patience: int
    average: float
    threads: int


class ResolvedSettings(Settings):
    data: ResolvedData
    optimizer: ResolvedOptimizer
    trainer: ResolvedTrainer
