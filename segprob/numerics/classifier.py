"""A small perceptron that turns a table of measurements into a log-odds."""

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    """Inputs are standardised by the training set's moments. No ``hidden`` sizes is logistic."""

    centre: Tensor
    spread: Tensor

    def __init__(self, inputs: int, hidden: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        layers: list[nn.Module] = []
        for before, after in zip((inputs, *hidden), (*hidden, 1), strict=True):
            layers += [nn.Linear(before, after), nn.SiLU(inplace=True)]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, table: Tensor) -> Tensor:
        """(n, inputs) to (n,)."""
        return self.layers((table - self.centre).div_(self.spread).clamp_(-6, 6))[:, 0]
