"""The expandable MLP and the frequency encoding that feeds it."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import linear

from iwnerf_ns.field.architecture import Carrier


def frequency_encode(vectors: Float[Tensor, "n 3"], octaves: int) -> Float[Tensor, "n width"]:
    """[1, v, sin(2^k pi v / 2), cos(2^k pi v / 2)] for k below `octaves`. The constant stands in for a bias."""
    frequencies = torch.exp2(torch.arange(octaves, device=vectors.device)) * (torch.pi / 2)
    phases = (vectors[:, None] * frequencies[:, None]).flatten(1)
    return torch.cat([torch.ones_like(vectors[:, :1]), vectors, phases.sin(), phases.cos()], -1)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the device multiplies it natively, else float32. Neither needs loss scaling."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class ExpandableMLP(nn.Module):
    """A ReLU MLP in two parts: `trunk` runs on every sample and `shade` on a ray's composited features.

    The weights are float32; both parts compute in the dtype of their input.
    """

    def __init__(self, carrier: Carrier, widths: list[int] | None = None) -> None:
        super().__init__()
        self.carrier = carrier
        self.weights = nn.ParameterDict(
            [(name, torch.randn(shape) * carrier.sigma(name)) for name, shape in carrier.shapes(widths).items()]
        )

    def _apply_matrix(self, name: str, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weights[name].to(inputs.dtype))

    def trunk(self, encoded: Float[Tensor, "n inputs"]) -> tuple[Float[Tensor, "n 4"], Float[Tensor, "n width"]]:
        """Each sample's log density and diffuse colour logits, and its features."""
        hidden = encoded
        for index in range(self.carrier.density_depth):
            hidden = self._apply_matrix(f"layer{index}", hidden)
            if index == self.carrier.skip_layer:
                hidden = hidden + self._apply_matrix("skip", encoded)
            hidden = hidden.relu_()
        return self._apply_matrix("density", hidden).float(), hidden

    def shade(self, hidden: Float[Tensor, "rays width"], view: Float[Tensor, "rays view"]) -> Float[Tensor, "rays 3"]:
        """Each ray's colour logits, to be added to the diffuse ones."""
        for index in range(self.carrier.density_depth, self.carrier.depth):
            hidden = self._apply_matrix(f"layer{index}", hidden)
            if index == self.carrier.density_depth:
                hidden = hidden + self._apply_matrix("view", view.to(hidden.dtype))
            hidden = hidden.relu_()
        return self._apply_matrix("color", hidden.float())
