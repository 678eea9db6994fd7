"""What a transformers config says of the network, beside its weights."""

import re
from typing import Any

# Bookkeeping, class names, and what only training reads.
_NO_PART_OF_THE_GRAPH = re.compile(
    r"^_|version|dtype|architectures|label|pretrained|^output_|^return_|init"
    r"|drop|loss|cost|coefficient|matcher|noise|freeze"
)


def config_traits(config: dict[str, Any], prefix: str = "config.") -> dict[str, str]:
    """One for each key, since only a key that both releases of the library have is compared."""
    traits: dict[str, str] = {}
    for key, value in config.items():
        if value is None or _NO_PART_OF_THE_GRAPH.search(str(key)):
            continue
        if isinstance(value, dict):
            traits |= config_traits(value, f"{prefix}{key}.")
        else:
            traits[f"{prefix}{key}"] = str(list(value) if isinstance(value, tuple) else value)
    return traits
