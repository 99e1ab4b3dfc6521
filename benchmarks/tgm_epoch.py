"""A TGN epoch on TGM's classes (`tgm-lib`), with the sizes, loss and optimiser of the PyG epoch."""

from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from pyg_epoch import WARM_UP_BATCHES, load_script
from tgm import DGraph, hooks
from tgm.constants import PADDED_NODE_ID
from tgm.data import DGData, DGDataLoader
from tgm.nn import LinkPredictor
from tgm.nn.encoder import tgn
from torch_geometric.data import TemporalData
from turns import seconds


def epoch_samples(data: TemporalData, batches: int, rounds: int) -> Iterator[float]:
    """As `pyg_epoch.epoch_samples`."""
    script = load_script(pyg=True)
    data, width = script["as_pyg_expects"](data), script["WIDTH"]
    features, ends = data.msg.size(1), torch.stack([data.src, data.dst], dim=1).int()
    manager = hooks.HookManager(["train"])
    seeds = ["edge_src", "edge_dst", "neg"], ["edge_time", "edge_time", "neg_time"]
    for hook in (
        hooks.NegativeEdgeSamplerHook(int(data.dst.min()), int(data.dst.max()) + 1),
        hooks.RecencyNeighborHook(data.num_nodes, [script["NEIGHBORS"]], *seeds),
        hooks.DeduplicationHook(),
    ):
        manager.register("train", hook)
    graph = DGraph(DGData.from_raw(data.t, ends, data.msg))
    loader = DGDataLoader(graph, script["BATCH_SIZE"], hook_manager=manager)

    message = tgn.IdentityMessage(features, width, width)
    memory = tgn.TGNMemory(data.num_nodes, features, width, width, message, tgn.LastAggregator())
    encoder = tgn.GraphAttentionEmbedding(width, width, features, memory.time_enc)
    decoder = LinkPredictor(width, hidden_dim=width)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([memory, encoder, decoder]).parameters(), 1e-4)

    def observe(batch) -> None:
        memory.update_state(batch.edge_src, batch.edge_dst, batch.edge_time, batch.edge_x)

    def train(stream: Iterable) -> None:
        for batch in stream:
            optimizer.zero_grad()
            local, real = batch.global_to_local, batch.nbr_nids[0] != PADDED_NODE_ID
            centers = batch.seed_nids[0][:, None].expand_as(real)
            edges = torch.stack([local(batch.nbr_nids[0][real]), local(centers[real])]).long()
            around = batch.nbr_edge_time[0][real], batch.nbr_edge_x[0][real]
            z = encoder(*memory(batch.unique_nids.long()), edges, *around)
            src, dst, neg = (z[local(end)] for end in (batch.edge_src, batch.edge_dst, batch.neg))
            loss = script["bce"](decoder(src, dst), decoder(src, neg))
            observe(batch)
            loss.backward()
            optimizer.step()
            memory.detach()

    rounds = min(rounds, len(loader))
    timed = min(batches, len(loader) // rounds)
    with manager.activate("train"):
        train(islice(loader, WARM_UP_BATCHES))
        reset_seconds = seconds(memory.reset_state) + seconds(manager.reset_state)
        stream = iter(loader)
        with torch.no_grad():
            for batch in islice(stream, (len(loader) - rounds * timed) // 2):
                observe(batch)
        for _ in range(rounds):
            yield reset_seconds + seconds(train, islice(stream, timed)) * len(loader) / timed
