"""The cross-station paper's LSTM: it predicts one step ahead, and feeds on itself through a gap."""

from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats, Ints, pack, unpack
from gapfarm.models.cross_station import table
from gapfarm.models.interface import Imputation, Inputs, Model
from gapfarm.models.runtimes import needs_worker_extra

with needs_worker_extra():
    import torch
    from torch import nn

_FILE = "lstm.npz"
_NOISE = 0.1
"""The paper does not give its Gaussian noise a size."""
_MERGES = {
    "concat": lambda a, b: torch.cat([a, b], dim=-1),
    "sum": torch.add,
    "mul": torch.mul,
    "ave": lambda a, b: (a + b) / 2,
}
_OUTPUTS = {"linear": nn.Identity, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class EncoderDecoder(nn.Module):
    def __init__(self, columns: int, variables: int, merge_mode: str, output: str) -> None:
        super().__init__()
        self.encoder = nn.LSTM(columns, 64, batch_first=True)
        self.both_ways = nn.LSTM(64, 32, batch_first=True, bidirectional=True)
        self.merge = _MERGES[merge_mode]
        self.decoder = nn.LSTM(64 if merge_mode == "concat" else 32, 64, batch_first=True)
        self.dense = nn.Linear(64, variables)
        self.output = _OUTPUTS[output]()
        # Mid-range, or a ReLU output can start below zero for every input and never learn.
        nn.init.constant_(self.dense.bias, 0.0 if output == "sigmoid" else 0.5)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        encoded, _ = self.encoder(windows)
        # As Keras drops an LSTM's inputs: the same units at every step.
        kept = nn.functional.dropout(torch.ones_like(encoded[:, :1]), 0.5, self.training)
        _, (ends, _) = self.both_ways(encoded * kept)
        summary = self.merge(*ends)
        if self.training:
            summary = summary + _NOISE * torch.randn_like(summary)
        decoded = self.decoder(summary[:, None])[0][:, 0]
        if self.training:  # Gaussian dropout at a rate of 0.5
            decoded = decoded * (1 + torch.randn_like(decoded))
        return self.output(self.dense(decoded))


class LSTM(Model):
    """It works on values scaled from 0 to 1 by the training range, which a ReLU output needs."""

    _network: EncoderDecoder
    _low: Floats
    _range: Floats

    def fit(self, train: Inputs) -> None:
        rows, width = table(train, self.params), train.values.shape[1]
        self._low, high = np.nan_to_num(rows).min(axis=0), np.nan_to_num(rows).max(axis=0)
        self._range = np.where(high > self._low, high - self._low, 1.0)
        torch.manual_seed(self.setup.seed)
        self._build(width)
        history = self._history(rows, width)
        wanted = self._tensor(self._scaled(rows)[:, :width])
        known = torch.isfinite(wanted)
        wanted, usable = wanted.nan_to_num(), torch.nonzero(known.any(dim=1))[:, 0]

        optimiser = torch.optim.Adam(self._network.parameters(), self.params["learning_rate"])
        for _ in range(self.params["epochs"]):
            for batch in usable[torch.randperm(len(usable))].split(self.params["batch_size"]):
                errors = (self._predict(history, batch) - wanted[batch]) * known[batch]
                optimiser.zero_grad()
                (errors.square().sum() / known[batch].sum()).backward()
                optimiser.step()
        self._network.eval()

    def impute(self, target: Inputs) -> Imputation:
        missing, steps = np.isnan(target.values), self.params["timesteps"]
        width = missing.shape[1]
        history = self._history(table(target, self.params), width)
        own, gaps = history[steps:, :width], torch.tensor(missing, device=self.setup.device)
        with torch.no_grad():
            for wave in _waves(np.flatnonzero(missing.any(axis=1)), steps):
                for rows in torch.tensor(wave, device=self.setup.device).split(1024):
                    own[rows] = torch.where(gaps[rows], self._predict(history, rows), own[rows])
        filled = own.cpu().numpy() * self._range[:width] + self._low[:width]
        return Imputation(np.where(missing, filled, target.values))

    @property
    def n_parameters(self) -> int:
        return sum(weights.numel() for weights in self._network.parameters())

    def save(self, folder: Path) -> bool:
        state = {name: value.cpu().numpy() for name, value in self._network.state_dict().items()}
        (folder / _FILE).write_bytes(pack(low=self._low, range=self._range, **state))
        return True

    def load(self, folder: Path) -> None:
        state = unpack((folder / _FILE).read_bytes())
        self._low, self._range = state.pop("low"), state.pop("range")
        self._build(len(state["dense.bias"]))
        self._network.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        self._network.eval()

    def _build(self, variables: int) -> None:
        shape = len(self._low), variables, self.params["merge_mode"], self.params["output"]
        self._network = EncoderDecoder(*shape).to(self.setup.device)

    def _predict(self, history: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        offsets = torch.arange(self.params["timesteps"], device=rows.device)
        return self._network(history[rows[:, None] + offsets])

    def _history(self, rows: Floats, width: int) -> torch.Tensor:
        """The rows after a window of means, with the last value carried into each gap.

        Neighbours and the calendar are known at the predicted step, so they move one row up.
        """
        rows = np.vstack([np.zeros((self.params["timesteps"], rows.shape[1])), rows])
        last = np.maximum.accumulate(np.isfinite(rows) * np.arange(len(rows))[:, None])
        rows = np.take_along_axis(rows, last, axis=0)
        rows[:-1, width:] = rows[1:, width:]
        return self._tensor(self._scaled(rows))

    def _scaled(self, rows: Floats) -> Floats:
        return (rows - self._low) / self._range

    def _tensor(self, array: Floats) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.setup.device)


def _waves(rows: Ints, steps: int) -> list[Ints]:
    """The rows to fill, in groups of which each needs only those before it."""
    order = np.arange(len(rows))
    independent = np.diff(rows, prepend=-steps - 1) > steps
    depth = order - np.maximum.accumulate(np.where(independent, order, 0))
    return np.split(rows[np.argsort(depth, kind="stable")], np.bincount(depth).cumsum()[:-1])
