"""TETGN, trained with ATNSF's sampler and loss, on LastFM listens.

    python examples/lastfm.py [FILE] [--epochs N]

FILE is a local lastfm.csv in the raw JODIE layout, to use in place of the download.

α and d are the TETGN authors' for this log, and β comes from its time scale. We did not tune them,
since we do not have this log.
"""

import argparse

import pyg_tnsf

parser = argparse.ArgumentParser(description="TETGN with ATNSF on LastFM listens")
parser.add_argument("file", nargs="?", default="lastfm", help="a local copy of the log")
parser.add_argument("--epochs", type=int, help="by default, the model's recipe decides")
args = parser.parse_args()

events = pyg_tnsf.read_events(args.file, features=[])  # Its feature columns are placeholders.
predictor = pyg_tnsf.fit(
    events,
    "tetgn",
    alpha=1.0,
    id_dim=20,
    negatives="hybrid",
    loss="softmax",
    hold_out_nodes=0.1,  # as in the papers, so that there are new nodes to test on
    epochs=args.epochs,
)

test = predictor.metrics["test"]
for subset in ("transductive", "inductive"):
    for negatives, figures in (test[subset] or {}).items():
        print(f"{subset:<12} {negatives:<4} AP {figures['ap']:.4f}  AUC {figures['auc']:.4f}")
print(f"MRR {test['ranking']['mrr']:.4f}")
