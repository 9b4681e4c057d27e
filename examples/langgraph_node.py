"""Guarding one node of a LangGraph graph. It needs `pip install langgraph`, and no model."""

import tempfile
from typing import TypedDict

from langgraph.graph import START, StateGraph

import pawl


class Ticket(TypedDict, total=False):
    text: str
    title: str


def main() -> None:
    with tempfile.TemporaryDirectory() as store, pawl.open(store, project=store) as workspace:
        guard = workspace.guard("titler")
        guard.baseline({"words": 6})

        @guard.trace(task="title")
        def title(state: Ticket) -> Ticket:
            run = guard.current
            words = state["text"].split()[: run.config["words"]]
            run.success = "printer" in words  # A title must name what is broken.
            return {"title": " ".join(words)}

        graph = StateGraph(Ticket).add_node(title).add_edge(START, "title").compile()
        guard.propose({"words": 2}, share=0.5)
        for _ in range(100):
            graph.invoke({"text": "Since Monday the printer jams on every page"})
        packet = guard.status().packet
        print(packet and packet.verdict, guard.config)


if __name__ == "__main__":
    main()
