"""Faster products give what torch's own give."""

import pytest
import torch
from torch import nn

from wq_models.forecasters.common.matrix_products import multiply_in_bfloat16, multiply_with_numpy


@pytest.mark.parametrize(("speed_up", "tolerance"), [(multiply_with_numpy, 1e-5), (multiply_in_bfloat16, 0.05)])
@torch.no_grad()
def test_a_network_gives_the_same_outputs(speed_up, tolerance):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 16, bias=False), nn.ReLU(), nn.Linear(16, 4))
    inputs = torch.randn(5, 3, 8).transpose(0, 1)
    expected = network(inputs)
    speed_up(network)
    torch.testing.assert_close(network(inputs).float(), expected, atol=tolerance, rtol=0)


@torch.no_grad()
def test_weights_saved_in_bfloat16_still_run():
    layer, inputs = nn.Linear(8, 4).bfloat16(), torch.ones(3, 8).bfloat16()
    expected = layer(inputs)
    multiply_with_numpy(layer)
    assert torch.equal(layer(inputs), expected)
