"""A bad patch is applied to an agent's config file, detected, and rolled back.

The agent is a toy that files support tickets by keyword. The guard and its files are real.
"""

import argparse
import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import pawl
from pawl.guard import FileAdapter, Guard

CONFIG = {"keywords": {"billing": ["invoice", "refund"], "access": ["password", "login"]}}
BAD_PATCH = {"keywords": {"billing": ["bill"]}}
TICKETS = [
    ("Where is my invoice?", "billing"),
    ("I forgot my password.", "access"),
    ("Please refund this order.", "billing"),
    ("The login page is blank.", "access"),
]


def file_ticket(text: str, config_file: Path) -> str | None:
    keywords: dict[str, list[str]] = json.loads(config_file.read_text())["keywords"]
    return next((team for team, words in keywords.items() if any(w in text for w in words)), None)


def serve(guard: Guard, config_file: Path, tickets: int) -> None:
    for text, team in islice(cycle(TICKETS), tickets):
        with guard.trace(task=text) as run:
            run.success = file_ticket(text, config_file) == team


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path(".repro-demo"))
    folder = parser.parse_args().data_dir
    folder.mkdir(parents=True, exist_ok=True)
    config_file = folder / "regression_rollback_config.json"
    config_file.write_text(original := json.dumps(CONFIG))

    with tempfile.TemporaryDirectory() as store, pawl.open(store, project=folder) as workspace:
        guard = workspace.guard(
            "support-agent",
            adapter=FileAdapter(config_file),
            on_decision=lambda event: print(f"{event['type']:12}{event.get('version', '')}"),
        )
        guard.baseline()
        serve(guard, config_file, 60)
        guard.propose_patch(BAD_PATCH, share=1)
        serve(guard, config_file, 60)
        packet = guard.status().packet
        trail = guard.export(folder, prefix="regression_rollback_")

    if not packet or config_file.read_text() != original:
        sys.exit("The old config was not restored.")
    print(f"Verdict: {packet.verdict}, after {packet.decided_at} runs of the bad patch.")
    print(f"The old config is restored, byte for byte. The trail is in {trail}")


if __name__ == "__main__":
    main()
