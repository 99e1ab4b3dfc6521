import pytest
import torch
from torch.nn.functional import gelu
from torch.testing import assert_close

from pyg_tnsf.nn.mixer import MeanMixer


def plain(mixer, x, mask):
    """A dense MLP-Mixer whose padded tokens are zeroed after each layer."""
    keep = mask.unsqueeze(2)
    x = x * keep
    for block in mixer.blocks:
        x = (x + block.mix_tokens(x.transpose(1, 2)).transpose(1, 2)) * keep
        x = (x + block.narrow(gelu(block.widen(block.norm(x))))) * keep
    return x.mean(dim=1)


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(
    ("tokens", "lengths"), [(4, [4, 4]), (4, [4, 0, 1, 3]), (4, [0, 0]), (5, [5] * 5), (1, [1, 0])]
)
def test_values_and_gradients_match_a_dense_mixer(blocks, tokens, lengths):
    torch.manual_seed(0)
    mixer = MeanMixer(tokens, 6, blocks, dropout=0.5).double().eval()
    for parameter in mixer.parameters():  # The norms start as ones and zeros, which hide errors.
        torch.nn.init.normal_(parameter)
    mask = torch.arange(tokens) < torch.tensor(lengths)[:, None]
    x = torch.randn(len(mask), tokens, 6, dtype=torch.double, requires_grad=True)
    upstream = torch.randn(len(mask), 6, dtype=torch.double)
    found, expected = (
        (out, torch.autograd.grad(out, [x, *mixer.parameters()], upstream))
        for out in (mixer(x, mask, torch.sin), plain(mixer, x.sin(), mask))
    )
    assert_close(found, expected)


def test_dropout_acts_in_training():
    mixer, mask, x = MeanMixer(4, 6, 2, 0.5), torch.ones(3, 4, dtype=bool), torch.randn(3, 4, 6)
    assert not torch.equal(mixer(x, mask, torch.sin), mixer(x, mask, torch.sin))
