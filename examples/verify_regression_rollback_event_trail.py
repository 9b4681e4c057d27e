"""Verifies an event trail, and that it shows a regression being rolled back."""

import argparse
import sys

from pawl.guard import verify

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("event_trail")
    result = verify(parser.parse_args().event_trail)
    print(result)
    sys.exit(result.verdict != "regression_blocked")
