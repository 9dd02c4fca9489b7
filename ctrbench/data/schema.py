"""What a data set is: its files, the role of each column, and how cells become ids."""

from dataclasses import dataclass, field

from ctrbench.errors import UserError, require, require_one_of

SYNTHETIC = "criteo-synthetic"
ROLES = ("categorical", "numeric", "integer", "multi", "timestamp")
NUMERIC_ENCODINGS = ("interpolated", "buckets", "log_squared", "linear")
TIME_PARTS = ("hour", "weekday", "weekend")

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 4 << 20
MAX_CELL_VALUES = 10_000


@dataclass
class DataSettings:
    """`None` means "follow the data"."""

    # What the data set is called in folders and tables.
    name: str = "table"
    # A file, folder or glob. It also supplies the splits that have no path of their own.
    path: str | None = None
    # The validation rows; by default a tenth of `path`.
    valid_path: str | None = None
    # The test rows; by default a tenth of `path`.
    test_path: str | None = None

    # `text` (CSV, TSV), `parquet` or `libffm` (libfm too); by default told from the content.
    format: str | None = None
    # The character between cells, or `tab`; by default sniffed.
    separator: str | None = None
    # The character that quotes a cell, or `none`; by default sniffed.
    quote: str | None = None
    # The character encoding of text files.
    encoding: str = "utf-8"
    # Column names, in order, for files that have no header.
    columns: list[str] = field(default_factory=list)
    # Whether files have a header. With `true`, `columns` replaces the header's names.
    header: bool | None = None
    # Each row starts with a row number that the header does not name.
    row_names: bool = False
    # Rows may leave out their last cells, which are then missing.
    pad_rows: bool = False
    # Cells that mean "missing", besides an empty one.
    missing: list[str] = field(default_factory=list)
    # The decimal mark, `point` or `comma`; by default told from each column's numbers.
    decimal: str | None = None

    # The label column.
    label: str | None = None
    # The label of a click, where labels are not 0/1, -1/1 or true/false.
    positive: str | None = None
    # With `positive`, the labels of the other rows; by default the one other label that occurs.
    negative: list[str] = field(default_factory=list)
    # A column of row weights, for the loss and the metrics.
    weight: str | None = None
    # A column, such as the user, within whose values group AUC is taken.
    group: str | None = None
    # A column to split by: the earliest rows train and the latest test.
    time: str | None = None

    # Columns whose cells are tokens, compared as text.
    categorical: list[str] = field(default_factory=list)
    # Columns of numbers.
    numeric: list[str] = field(default_factory=list)
    # Columns that may be ids or counts: numeric, and each frequent value has its own token too.
    integer: list[str] = field(default_factory=list)
    # Columns with several tokens in a cell.
    multi: list[str] = field(default_factory=list)
    # Columns of times, each of which gives one field per entry of `time_parts`.
    timestamp: list[str] = field(default_factory=list)
    # Columns to leave out, even where another list names them.
    ignore: list[str] = field(default_factory=list)
    # Whether columns that no list names get an inferred role, or are left out.
    infer: bool = True

    # A token seen fewer times in the training rows is "unknown".
    min_count: int | None = None
    # Hash each field's tokens into at most this many buckets.
    hash_buckets: int | None = None
    # `interpolated`, `buckets`, or the published recipes' `log_squared` and `linear`.
    numeric_encoding: str | None = None
    # The most quantile knots or buckets that a numeric field has.
    numeric_bins: int | None = None
    # Treat every `numeric` column as an `integer` one: frequent values get their own token.
    exact_numbers: bool = False
    # Missing cells, and zero under `log_squared`, are "unknown", as in the published recipes.
    merge_missing: bool = False
    # What separates the tokens in a `multi` cell; by default the commonest of `^|;,` or a space.
    multi_separator: str | None = None
    # How a `multi` cell's tokens are pooled: `mean` or `sum`.
    pooling: str = "mean"
    # The most tokens of a `multi` cell that count; a longer cell keeps its last ones.
    max_values: int = 256
    # A strptime format for times, or `unix`; by default told from each column's cells.
    time_format: str | None = None
    # The fields made from a `timestamp` column: any of `hour`, `weekday` and `weekend`.
    time_parts: list[str] = field(default_factory=lambda: ["hour", "weekday"])
    # The share of training rows without a click that is kept. Predictions are corrected for it.
    negative_rate: float = 1.0

    def check(self) -> None:
        """Refuse what is wrong whatever the files hold."""
        has_own_rows = self.name in ("criteo", SYNTHETIC)
        if self.path is None and (self.valid_path or self.test_path or not has_own_rows):
            raise UserError("data.path is not set; name the file, folder or glob to train on")
        if self.path is not None and self.name == SYNTHETIC:
            raise UserError(f"{SYNTHETIC} is generated; use data=criteo to read {self.path}")
        if self.label is None:
            raise UserError("data.label is not set; name the label column, as in data.label=click")
        if self.time and self.valid_path and self.test_path:
            raise UserError("data.time has nothing to split, as every split has a path; drop it")
        self.check_encoding()

    def check_encoding(self) -> None:
        """The part of `check` that also holds for rows in memory."""
        self._check_choices()
        self._check_sizes()
        self._check_roles()

    def _check_choices(self) -> None:
        for setting, choices in {
            "format": ("text", "parquet", "libffm"),
            "decimal": ("point", "comma"),
            "numeric_encoding": NUMERIC_ENCODINGS,
            "pooling": ("mean", "sum"),
        }.items():
            if (value := getattr(self, setting)) is not None:
                require_one_of(choices, f"data.{setting}", value)
        for part in self.time_parts or ["absent"]:
            require_one_of(TIME_PARTS, "an entry of data.time_parts", part)
        for setting, word in (("separator", "tab"), ("quote", "none")):
            value = getattr(self, setting)
            fits = value in (None, word) or (len(value) == 1 and value.isascii())
            require(fits, f"data.{setting}", repr(value), f"one ASCII character, or {word}")
        require(self.multi_separator != "", "data.multi_separator", "empty", "a character")
        try:
            "".encode(self.encoding)
        except LookupError:
            require(False, "data.encoding", self.encoding, "one such as utf-8, utf-16 or cp1252")
        if self.header is False and not self.columns:
            raise UserError("data.header is false, so list the columns' names in data.columns")
        if self.negative and self.positive is None:
            raise UserError("data.negative needs data.positive; name the label of a click")

    def _check_sizes(self) -> None:
        least = {"min_count": 1, "hash_buckets": 1, "numeric_bins": 2, "max_values": 1}
        for setting, low in least.items():
            value = getattr(self, setting)
            high = MAX_CELL_VALUES if setting == "max_values" else 2**30
            require(value is None or value >= low, f"data.{setting}", value, f"{low} or more")
            require(value is None or value <= high, f"data.{setting}", value, f"{high} or less")
        rate = self.negative_rate
        require(0 < rate <= 1, "data.negative_rate", rate, "a share above 0 and at most 1")
        if self.numeric_encoding in ("log_squared", "linear"):
            for setting in ("numeric_bins", "exact_numbers"):
                if getattr(self, setting):
                    raise UserError(
                        f"data.{setting} has no effect with "
                        f"data.numeric_encoding={self.numeric_encoding}; drop one of them"
                    )

    def _check_roles(self) -> None:
        named: dict[str, str] = {}
        for role in ROLES:
            for column in getattr(self, role):
                if column == self.label:
                    raise label_as_feature(column, role)
                if named.setdefault(column, role) != role:
                    raise two_roles(column, named[column], role)


def label_as_feature(column: str, role: str) -> UserError:
    return UserError(
        f"{column!r} is the label, so it cannot be a feature; take it out of data.{role}"
    )


def two_roles(column: str, first: str, second: str) -> UserError:
    return UserError(f"{column!r} is in both data.{first} and data.{second}; keep it in one")
