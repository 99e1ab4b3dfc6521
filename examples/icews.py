"""Forecasting a temporal knowledge graph: who will do what to whom, in ICEWS14.

    python examples/icews.py FILE [--epochs N]

FILE is a table of facts with the columns src, rel, dst, t and split, in which split is "train",
"valid" or "test". As in the published tables, every test fact is asked both ways, (src, rel, ?)
and (?, rel, dst), and ranked among all entities less the other true answers of its time.
"""

import argparse

import pandas as pd

from pyg_tnsf import fit, read_events

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--epochs", type=int)
args = parser.parse_args()

facts = pd.read_csv(args.file)
starts = facts.groupby("split")["t"].min()
events = read_events(facts, src="src", dst="dst", time="t", edge_type="rel", bipartite=False)
predictor = fit(
    events,
    both_directions=True,
    val_from=starts["valid"],
    test_from=starts["test"],
    rank_queries="all",
    exact=True,
    epochs=args.epochs,
)

test = predictor.metrics["test"]
print(f"MRR {test['ranking']['mrr']:.4f}  Hits@10 {test['ranking']['hits@10']:.4f}")
for direction in "forward", "inverse":
    print(f"{direction} MRR {test['breakdown'][direction]['mrr']:.4f}")

# What comes next, for the ends and the relation of the latest fact.
last = facts.loc[facts["t"].idxmax()]
print(predictor.top_k(last["src"], k=3, edge_type=last["rel"]))
print(predictor.top_sources(last["dst"], k=3, edge_type=last["rel"]))
