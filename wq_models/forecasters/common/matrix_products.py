"""Faster matrix products for a pretrained network on the CPU. They are nine tenths of its time."""

from functools import partial

import torch
from torch import Tensor, nn


def speed_up(network: nn.Module, part: nn.Module) -> None:
    """Do the products of one `part` of the network in the fastest way that this processor has."""
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        multiply_in_bfloat16(part)
        # While any weight is still mapped from the file, all that was read of that file stays in memory.
        for weights in network.parameters():
            if weights.dtype == torch.float32:
                weights.data = weights.data.clone()
    else:
        multiply_with_numpy(part)


def multiply_in_bfloat16(network: nn.Module) -> None:
    """Only the linear layers' products lose precision."""
    for layer in _linear_layers(network):
        layer.to(torch.bfloat16)
    network.forward = torch.autocast("cpu", dtype=torch.bfloat16)(network.forward)


def multiply_with_numpy(network: nn.Module) -> None:
    """For forecasting only. NumPy's OpenBLAS is faster on AMD's processors than torch's MKL, which is Intel's.

    The weights are not copied, so workers still share those that are mapped from a file.
    """
    for layer in _linear_layers(network):
        if layer.weight.dtype == torch.float32:  # NumPy has no bfloat16, in which some weights are saved
            layer.forward = partial(_numpy_linear, layer)  # type: ignore[method-assign]


def _linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def _numpy_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    product = inputs.reshape(-1, layer.in_features).numpy() @ layer.weight.detach().numpy().T
    outputs = torch.from_numpy(product).reshape(*inputs.shape[:-1], layer.out_features)
    return outputs if layer.bias is None else outputs + layer.bias
