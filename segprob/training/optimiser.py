"""Muon for a network's hidden matrices and AdamW for the rest, with resumable state."""

import torch
from torch import Tensor, nn


class Optimiser:
    """Muon takes only matrices, so each convolution is handed to it as a flat view."""

    def __init__(self, network: nn.Module, rate: float, decay: float) -> None:
        self.rate = rate
        self.hidden = [p for p in network.parameters() if p.ndim == 4 and min(p.shape[:2]) >= 16]
        others = [p for p in network.parameters() if all(p is not q for q in self.hidden)]
        self.matrices = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in self.hidden]
        self.parts = {
            "muon": torch.optim.Muon(
                self.matrices, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw"
            ),
            "adam": torch.optim.AdamW(others, rate, weight_decay=0.0),
        }

    def step(self, progress: float) -> None:
        """Update at ``progress`` in (0, 1): a short warm-up, then a linear fall to zero."""
        for matrix, weight in zip(self.matrices, self.hidden, strict=True):
            assert weight.grad is not None
            matrix.grad = weight.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for part in self.parts.values():
            part.param_groups[0]["lr"] = self.rate * min(progress / 0.02, 1, 1.3 * (1 - progress))
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{index}/{key}": value
            for name, part in self.parts.items()
            for index, entries in part.state_dict()["state"].items()
            for key, value in entries.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, part in self.parts.items():
            state = part.state_dict()
            for path, value in tensors.items():
                if path.startswith(f"{name}/"):
                    _, index, key = path.split("/")
                    state["state"].setdefault(int(index), {})[key] = value.clone()
            part.load_state_dict(state)
