"""Peers' trials and ranks, kept in a JSON file between runs."""

import json
from pathlib import Path
from typing import Any

from peers.contest import Contest


class Cache:
    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.logs = json.loads(file.read_text("utf-8")) if file and file.exists() else {}

    def entry(self, contest: Contest, peer: str) -> dict[str, Any]:
        """Found by the events' checksum, so that no result is taken for another log's."""
        return self.logs.setdefault(contest.checksum, {}).setdefault(peer, {"trials": []})

    def save(self) -> None:
        if self.file:
            scratch = self.file.with_name(f"{self.file.name}.part")
            scratch.write_text(json.dumps(self.logs), "utf-8")
            scratch.replace(self.file)
