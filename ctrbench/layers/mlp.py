"""Fully connected layers."""

from collections.abc import Sequence

from torch import Tensor, nn

from ctrbench.errors import require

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
            self.append(_linear(inputs, outputs))
            if batch_norm:
                self.append(_BatchNorm(outputs))
            self.append(nn.ReLU(inplace=True))
            self.append(nn.Dropout(dropout))
        if output_dim is not None:
            self.append(_linear(sizes[-1], output_dim))


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) == 1:  # an epoch's last row has no variance of its own
            statistics = self.running_mean, self.running_var
            return nn.functional.batch_norm(input, *statistics, self.weight, self.bias)
        return super().forward(input)
