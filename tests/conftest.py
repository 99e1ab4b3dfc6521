import torch
from hypothesis import settings

# Tests run in two processes on small inputs, where more threads only get in each other's way.
torch.set_num_threads(1)

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
