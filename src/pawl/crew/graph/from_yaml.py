"""From a YAML file of nodes and edges to a graph. No shape has code of its own."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pawl.core.errors import UsageError
from pawl.core.project import absolute
from pawl.core.secrets import Secrets, map_strings
from pawl.crew.graph.graph import Graph, Lane, integrator, make_graph, unused
from pawl.crew.graph.lane_roles import CURATOR, INTEGRATOR, ROLES, VARIANT
from pawl.crew.lane.builtin_agent import TOOLS
from pawl.formats.keys import as_word
from pawl.formats.variables import expand, sole_variable
from pawl.formats.yaml import Form, Paths, Placed, Strings, read_yaml
from pawl.models.route import REPLAY
from pawl.plan.request import MAX_LINKS
from pawl.plan.schedule import in_order
from pawl.plan.scopes import WHOLE_PROJECT

_MAX_NODES = 1000
_MAX_INCLUDES = 100


class _Contract(Form):
    goal: str = ""
    context: str = ""
    allowed_actions: Strings | None = None
    ownership: Paths = Field(default_factory=list)
    forbidden_actions: Strings = Field(default_factory=list)
    output_format: str = ""
    stop_condition: str = ""


class _Node(Form):
    role: Annotated[str, BeforeValidator(as_word)]
    contract: _Contract = Field(default_factory=_Contract)
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    tools: Strings | None = None
    command: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    check: str | None = None


class _File(Form):
    objective: str = ""
    include: Strings = Field(default_factory=list)
    max_parallel_lanes: Annotated[int, Field(gt=0)] = 4
    rounds: Annotated[int, Field(gt=0, le=100)] | None = None
    defaults: dict[str, Any] = Field(default_factory=dict)
    nodes: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    edges: Strings = Field(default_factory=list)


def read_topology(path: Path, forged: Collection[str]) -> Graph:
    """The graph of a YAML topology. `forged` names the tools besides the built-in ones."""
    top, edges = _with_includes(path, (), [])
    file = top.fill(_File)
    for name in (name for name, node in file.nodes.items() if node is None and not file.include):
        raise top.at("nodes", name).error(f"The node {name!r} is empty. Give it a role.")
    given = {name: top.at("nodes", name) for name, node in file.nodes.items() if node is not None}
    if not 0 < len(given) <= _MAX_NODES:
        raise top.at("nodes").error(f"A topology needs from 1 to {_MAX_NODES:,} nodes.")
    objective = _filled(file.objective, top.at("objective"))
    defaults = top.get("defaults")
    lanes = {
        name: _lane(name, node.over(defaults) if defaults else node, objective, forged)
        for name, node in given.items()
    }
    before = _read_edges(edges, file.nodes, file.rounds or 1)
    peers = _on_cycles(before)
    curators = Counter(
        other for name, lane in lanes.items() if lane.role == CURATOR for other in before[name]
    )
    written = any(lane.writes for lane in lanes.values())
    for name, lane in lanes.items():
        sources = [lanes[other] for other in before[name]]
        if fault := _misplaced(lane, sources, curators[name], bool(peers[name]), written):
            raise given[name].error(f"The {lane.role} {name!r} {fault}.")
    if file.rounds is None:
        try:
            in_order(before)
        except UsageError as error:
            looped = next(name for name in before if peers[name])
            raise given[looped].error(f"{error} Or bound it, with `rounds`.") from error
    unrolled = _unrolled(lanes, before, peers, file.rounds or 1)
    names = [lane.name for lane in unrolled]
    last = integrator(unused(INTEGRATOR, set(names)), names, [])
    return make_graph(objective or path.stem, [*unrolled, last], file.max_parallel_lanes)


def _with_includes(
    path: Path, within: tuple[Path, ...], read: list[Path]
) -> tuple[Placed, list[Placed]]:
    """The file laid over those that it includes, and the edges of them all."""
    read.append(path)
    own = read_yaml(path).respelled("defaults", "contract").respelled("nodes", "*", "contract")
    file = own.fill(_File)
    layers, edges = [], []
    for number, name in enumerate(file.include):
        entry = own.at("include", number)
        other = path.parent / os.path.expanduser(_filled(name, entry))
        if os.path.isfile(other) and absolute(other) in (*within, absolute(path)):
            raise entry.error(f"{name} includes itself. Take one of the includes out.")
        if not os.path.isfile(other) or len(read) > _MAX_INCLUDES:
            raise entry.error(f"{other} is not a file, or is one of over {_MAX_INCLUDES} includes.")
        layer, its_edges = _with_includes(other, (*within, absolute(path)), read)
        layers.append(layer)
        edges += its_edges
    merged = own
    for layer in reversed(layers):
        merged = merged.over(layer)
    return merged, [*edges, *(own.at("edges", number) for number in range(len(file.edges)))]


def _lane(name: str, placed: Placed, objective: str, forged: Collection[str]) -> Lane:
    node = placed.fill(_Node)
    if node.role not in ROLES:
        problem = f"There is no role {node.role!r}. The roles are {', '.join(ROLES)}."
        raise placed.at("role").error(problem)
    if unknown := [tool for tool in node.tools or () if tool not in (*TOOLS, *forged)]:
        problem = f"There is no tool {unknown[0]!r}. The tools are {', '.join([*TOOLS, *forged])}."
        raise placed.at("tools").error(problem)
    if node.api_key and not sole_variable(node.api_key):
        raise placed.at("api_key").error("Keep the key in a variable, and write ${NAME} here.")
    _filled(node.api_key or "", placed.at("api_key"), secret=True)
    for key, value in node.env.items():
        _filled(value, placed.at("env", key), secret=True)
    contract = {
        key: map_strings(partial(_filled, placed=placed.at("contract", key)), value)
        for key, value in node.contract
    }
    goal = contract.pop("goal") or objective
    if objective and goal != objective:
        contract["context"] = f"The crew's objective: {objective}\n{contract['context']}"
    model = node.model and _filled(node.model, placed.at("model"))
    if model and model.startswith(f"{REPLAY}/"):
        script = placed.at("model").path.parent / model.removeprefix(f"{REPLAY}/")
        model = f"{REPLAY}/{absolute(script)}"
    base_url = node.base_url and _filled(node.base_url, placed.at("base_url"))
    try:
        return Lane(
            name,
            node.role,
            goal,
            ", ".join(contract["ownership"]) or WHOLE_PROJECT,
            **contract,
            command=node.command,
            model=model,
            base_url=base_url,
            api_key_env=node.api_key and sole_variable(node.api_key),
            tools=node.tools,
            check=node.check,
            env=node.env,
        )
    except UsageError as error:
        raise placed.error(error) from error


def _filled(text: str, placed: Placed, *, secret: bool = False) -> str:
    try:
        filled = expand(text)
    except UsageError as error:
        raise placed.error(error) from error
    if not secret and filled != text and Secrets().mask(filled) != filled:
        raise placed.error("A secret here would be stored. Put it under `api_key` or `env`.")
    return filled


def _read_edges(edges: list[Placed], nodes: dict[str, Any], rounds: int) -> dict[str, list[str]]:
    """`a, b -> c -> d`. A node that an override has emptied takes its edges with it."""
    before: dict[str, list[str]] = {name: [] for name, node in nodes.items() if node is not None}
    links = 0
    for edge in edges:
        stages = [
            [name.strip() for name in part.split(",")] for part in str(edge.value).split("->")
        ]
        if len(stages) < 2:
            raise edge.error("An edge is written as `first -> then`.")
        for name in (name for stage in stages for name in stage):
            if name not in nodes:
                raise edge.error(f"There is no node {name!r}.")
        links += rounds * sum(len(first) * len(then) for first, then in pairwise(stages))
        if links > MAX_LINKS:
            raise edge.error(f"A topology takes up to {MAX_LINKS:,} edges, over all its rounds.")
        for first, then in (pair for stages in pairwise(stages) for pair in product(*stages)):
            if first in before and then in before:
                before[then].append(first)
    return {name: list(dict.fromkeys(earlier)) for name, earlier in before.items()}


def _misplaced(
    lane: Lane, sources: list[Lane], curators: int, looped: bool, written: bool
) -> str | None:
    if lane.role == VARIANT and curators != 1:
        return "needs an edge to exactly one curator"
    if lane.role == CURATOR and all(source.role != VARIANT for source in sources):
        return "needs edges from variants"
    if lane.is_gate and not sources and written:
        return "has no edge to it, so it would pass work that it has not seen"
    if looped and (lane.is_gate or lane.role in (VARIANT, CURATOR)):
        return "cannot be on a cycle. For criticism in each round, use a researcher"
    return None


def _unrolled(
    lanes: dict[str, Lane], before: dict[str, list[str]], cycles: dict[str, list[str]], rounds: int
) -> list[Lane]:
    """A node on a cycle works once a round, and hears what the others made of the round before."""

    def named(name: str, number: int) -> str:
        return f"{name}#{number}" if cycles[name] else name

    unrolled = []
    for name, lane in lanes.items():
        peers = dict.fromkeys(cycles[name])
        after = [named(other, rounds) for other in before[name] if other not in peers]
        if not peers:
            unrolled.append(replace(lane, after=after))
        for number in range(1, rounds + 1) if peers else ():
            context = f"{lane.context}\nThis is round {number} of {rounds}."
            unrolled.append(
                replace(lane, name=named(name, number), after=after, context=context, worker=name)
            )
            after = [named(other, number) for other in dict.fromkeys([name, *peers])]
    return unrolled


def _on_cycles(before: dict[str, list[str]]) -> dict[str, list[str]]:
    """For each node, those before it that it also leads to. This is Warshall's method, on bits."""
    bit = {name: 1 << at for at, name in enumerate(before)}
    ancestors = {name: sum(map(bit.__getitem__, earlier)) for name, earlier in before.items()}
    for via, name in product(before, before):
        if ancestors[name] & bit[via]:
            ancestors[name] |= ancestors[via]
    return {name: [one for one in before[name] if ancestors[one] & bit[name]] for name in before}
