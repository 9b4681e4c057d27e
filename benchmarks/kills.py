"""Kill -9 at seeded points in pawl's work. The scenarios and their checks are in tests/faults/."""

import argparse
import sys
from functools import partial

from tests.faults.agents import Crew, Run
from tests.faults.campaign import campaign
from tests.faults.stores import Import, Migration, Rollback

SCENARIOS = {
    "run": Run,
    "import": Import,
    "rollback": partial(Rollback, in_files=False),
    "file-rollback": partial(Rollback, in_files=True),
    "crew": Crew,
    "migration": Migration,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Work | Tries | Kills in its midst | Where they fell | Failures |")
    print("|---|--:|--:|---|--:|")
    passed = True
    for name in options.only:
        tally = campaign(SCENARIOS[name](), options.kills, options.seed)
        landed = tally.places.total()
        places = ", ".join(f"{place}: {many}" for place, many in sorted(tally.places.items()))
        print(f"| {name} | {tally.tries} | {landed} | {places} | {tally.failures} |", flush=True)
        passed &= landed == options.kills and not tally.failures
    sys.exit(not passed)


if __name__ == "__main__":
    main()
