"""What the four scripts for the JODIE logs share: TETGN, trained with ATNSF's sampler and loss."""

import argparse

import pyg_tnsf


def run(name, *, alpha, id_dim, features=None):
    """Trains on the log called `name`, or on the file given on the command line. β comes from the
    log's own time scale."""
    parser = argparse.ArgumentParser(description=f"TETGN with ATNSF on {name}")
    parser.add_argument("file", nargs="?", default=name, help="a local copy, in JODIE's layout")
    parser.add_argument("--epochs", type=int, help="by default, the model's recipe decides")
    args = parser.parse_args()

    predictor = pyg_tnsf.fit(
        pyg_tnsf.read_events(args.file, features=features),
        "tetgn",
        alpha=alpha,
        id_dim=id_dim,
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
    return predictor
