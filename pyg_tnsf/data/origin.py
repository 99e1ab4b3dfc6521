"""Where a log came from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Origin:
    """How a log was read: enough to say so, and to read a later file the same way."""

    layout: str = "tensors"
    src: str | None = None
    dst: str | None = None
    time: str | None = None
    label: str | None = None
    edge_type: str | None = None
    # The names of text labels, in the order of their codes.
    classes: list[str] = field(default_factory=list)
    # Whether edge features came from a .npy file beside the table.
    features_beside: bool = False
    # Whether an event links its two nodes both ways, whichever the row names first.
    undirected: bool = False
    # The name of the file, or of the data set, without its folder.
    name: str | None = None
    # What the file turned out to have.
    header: bool = True
    delimiter: str | None = None
    # What the user said about it: the options that later files are read with too.
    text_options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def options(self, *but: str) -> dict[str, Any]:
        """The options that the user gave for the file, but for those named."""
        return {k: v for k, v in self.text_options.items() if v is not None and k not in but}
