"""Fully connected layers."""

from collections.abc import Sequence

from torch import Tensor, nn

from ctrbench.errors import require
from ctrbench.kernels.dense import dense

ACTIVATIONS = {"identity": nn.Identity, "relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class DNNLayer(nn.Sequential):
    """Linear, batch norm, ReLU and dropout per hidden layer; then a linear output, unless None."""

    def __init__(
        self,
        input_dim: int,
        hidden_dim_list: Sequence[int],
        output_dim: int | None = 1,
        dropout: float = 0.0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        sizes = list(hidden_dim_list)
        require(min(sizes, default=0) >= 1, "model.hidden_dim_list", sizes, "widths of 1 or more")
        require(0 <= dropout < 1, "model.dropout", dropout, "0 or more, below 1")
        for inputs, outputs in zip([input_dim, *sizes], sizes, strict=False):
            if batch_norm:
                after = _BatchNorm(outputs), nn.ReLU(inplace=True), nn.Dropout(dropout)
                self.extend([Dense(inputs, outputs), *after])
            else:
                self.append(Dense(inputs, outputs, relu=True, dropout=dropout))
        if output_dim is not None:
            self.append(Dense(sizes[-1], output_dim))


class Dense(nn.Linear):
    """A linear layer, then with `relu` a ReLU and dropout."""

    def __init__(self, inputs: int, outputs: int, relu: bool = False, dropout: float = 0.0) -> None:
        super().__init__(inputs, outputs)
        self.relu, self.dropout = relu, dropout
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return dense(input, self.weight, self.bias, self.relu, self.dropout * self.training)


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) == 1:  # an epoch's last row has no variance of its own
            statistics = self.running_mean, self.running_var
            return nn.functional.batch_norm(input, *statistics, self.weight, self.bias)
        return super().forward(input)
