from dataclasses import replace

import numpy as np
import torch

from pyg_tnsf.history.echo.typed import NUM_SLOTS
from pyg_tnsf.nn.type_rules import TypeRules


def test_the_sparse_sum_equals_a_loop_over_every_slot(make_log):
    profile = replace(make_log(np.arange(9), np.arange(9), np.arange(9.0)).profile, num_types=3)
    torch.manual_seed(0)
    rules, slots = TypeRules(profile, 5, dim=4).eval(), torch.rand(3, 6, NUM_SLOTS, 4) * 9
    slots[..., 0] = torch.randint(1, 9, (3, 6, NUM_SLOTS))  # The last two kinds are new.
    slots *= (torch.arange(NUM_SLOTS) < torch.randint(3, (3, 6, 1)) ** 4)[..., None]
    hidden, asked = torch.randn(3, 6, 5), rules.asked(torch.tensor([2, 0, 7]))
    assert not asked[2].any()

    expected = hidden.clone()
    for row, column, place in np.ndindex(3, 6, NUM_SLOTS):
        if 0 < (kind := int(slots[row, column, place, 0])) <= 6:
            readings = (slots[row, column, place, 1:] * rules.gain).log1p() * rules.weight
            strength = rules.strength(torch.cat([readings, torch.tensor([1 / (1 + place)])]))
            past = 3 * rules.of_kinds.weight[kind - 1] * strength
            expected[row, column] += rules.out(torch.cat([past * 3 * asked[row, :4], past]))
    assert not torch.equal(expected, hidden)
    torch.testing.assert_close(rules.add_to(hidden, asked, slots.flatten(2)), expected)
