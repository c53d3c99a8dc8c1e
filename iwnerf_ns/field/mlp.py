"""The expandable MLP and the frequency encoding that feeds it."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from iwnerf_ns.field.architecture import Carrier

Mix = Callable[[Float[Tensor, "rays samples"]], Float[Tensor, "rays width"]]
"""Sums each ray's samples' features, weighted by their shares."""
ONEDNN_BATCH = 16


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


def mkl_is_slow() -> bool:
    """On AMD's processors MKL uses only AVX2, which is half the width of those with AVX-512.

    All of those have bfloat16 and no AMX. Intel's with bfloat16 have AMX, but for Cooper Lake.
    """
    return torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()


def dense(inputs: Float[Tensor, "*batch columns"], matrix: Float[Tensor, "rows columns"]) -> Tensor:
    """inputs matrix^T, in the dtype of `inputs`.

    For float32 on a CPU, `linear` uses MKL. A batch of 1 x 1 convolutions is the same product, and uses oneDNN,
    whose backward pass is the slower one unless MKL is held back.
    """
    matrix, count = matrix.to(inputs.dtype), inputs.shape[:-1].numel()
    would_use_mkl = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.compiler.is_compiling()
    if not (would_use_mkl and mkl_is_slow() and count > 0 and count % ONEDNN_BATCH == 0):
        return linear(inputs, matrix)
    images = inputs.reshape(ONEDNN_BATCH, count // ONEDNN_BATCH, 1, inputs.shape[-1]).movedim(-1, 1)
    return conv2d(images, matrix[..., None, None]).movedim(1, -1).reshape(*inputs.shape[:-1], len(matrix))


def heads(activations: Float[Tensor, "rays samples width"], head: Float[Tensor, "4 width"]) -> tuple[Tensor, Mix]:
    """What the trunk's features, relu(activations), are used for: features head^T (rays, samples, 4), and their mix."""
    features = activations.relu()

    def mix(shares: Tensor) -> Tensor:
        return (shares.to(features.dtype)[:, None] @ features)[:, 0]

    return linear(features, head.to(features.dtype)).float(), mix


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

    def trunk(self, encoded: Float[Tensor, "rays samples inputs"]) -> Float[Tensor, "rays samples width"]:
        """The last per-sample layer's activations, before their ReLU."""
        activations = dense(encoded, self.weights["layer0"])
        for index in range(1, self.carrier.density_depth):
            activations = dense(activations.relu(), self.weights[f"layer{index}"])
            if index == self.carrier.skip_layer:
                activations = activations + dense(encoded, self.weights["skip"])
        return activations

    def shade(self, hidden: Float[Tensor, "rays width"], view: Float[Tensor, "rays view"]) -> Float[Tensor, "rays 3"]:
        """Each ray's colour logits, to be added to the diffuse ones."""
        for index in range(self.carrier.density_depth, self.carrier.depth):
            hidden = dense(hidden, self.weights[f"layer{index}"])
            if index == self.carrier.density_depth:
                hidden = hidden + dense(view.to(hidden.dtype), self.weights["view"])
            hidden = hidden.relu()
        return linear(hidden.float(), self.weights["color"])
