"""A file reads the same however it is spelled, or the message names the cause."""

import json
from pathlib import Path

import pytest

from pawl import UsageError
from pawl.config.servers import find_servers, read_servers
from pawl.config.sources import read_file
from pawl.core.project import user_config_folder
from pawl.crew.graph.load import read_graph
from pawl.evals.memory.haystacks import read_haystacks
from pawl.evals.memory.librarian_corpus import read_scenarios
from pawl.evals.quarantine import Quarantine
from pawl.evals.suite import read_suite
from pawl.formats.front_matter import front_matter
from pawl.formats.times import to_seconds
from pawl.guard.adapters import FileAdapter
from pawl.guard.importing import from_two_files, read_results, read_traces
from pawl.memory.importing import read_source
from pawl.models.replay import read_script
from pawl.plan.planner import make_plan
from pawl.plan.request import PlanRequest
from tests.support.processes import write_files

MARCH_15, APRIL_2 = 1710460800, 1712016000


def saved(content, name="file"):
    write_files({name: content})
    return Path(name)


def shouted(value):
    if isinstance(value, dict):
        return {key.upper().replace("_", " "): shouted(one) for key, one in value.items()}
    return list(map(shouted, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("read", "record"),
    [
        (read_script, {"text": "a", "tool_calls": [{"name": "ls"}], "finish": "cut"}),
        (read_scenarios, {"notes": ["a", "b"], "decision": "no_op", "stale": [0]}),
        (read_graph, make_plan(PlanRequest("Go", ("a", "a/b"), risk="high", durable=True))),
        (
            read_haystacks,
            {
                "turns": [{"id": 1, "text": "a", "speaker": "Ana"}],
                "questions": [{"text": "b", "evidence": [], "answerable": False}],
            },
        ),
    ],
    ids=["replay", "scenarios", "plan", "haystacks"],
)
def test_keys_are_read_in_any_letter_case(read, record):
    windows = json.dumps(shouted(record), indent=1).replace("\n", "\r\n").encode("utf-16")
    assert read(saved(windows, "a")) == read(saved(json.dumps(record), "b"))


def test_settings_are_read_in_any_letter_case_and_names_keep_theirs():
    text = 'Max-Steps = 7\nStrategy = "React"\n[Models."a/B".Price]\nInput = 1\nOutput = 2'
    assert read_file(saved(text)) == {
        "max_steps": 7,
        "strategy": "react",
        "models": {"a/B": {"price": {"input": 1, "output": 2}}},
    }


def test_a_server_that_is_switched_off_in_any_spelling_stays_off(project):
    switches = [{"Disabled": True}, {"enabled": "False"}, {"disabled": "false"}]
    entries = {f"s{at}": {"Command": "ls", **switch} for at, switch in enumerate(switches)}
    write_files({"mcp.json": json.dumps({"MCPServers": entries})}, user_config_folder())
    assert [spec.name for spec in find_servers(project).specs] == ["s2"]


def test_defaults_merge_with_a_node_that_spells_its_keys_otherwise():
    text = (
        "Defaults: {Contract: {Ownership: src}}\nnodes: {A: {role: Builder, contract: {goal: Go}}}"
    )
    lane = read_graph(saved(text, "t.yaml")).lanes[0]
    assert (lane.name, lane.role, lane.ownership, lane.goal) == ("A", "builder", ["src"], "Go")


def test_a_number_or_a_date_in_yaml_stays_as_it_is_spelled():
    texts = ["3.10", "007", "1_000", "2024-03-15 09:30:00"]
    verifier = f"{{match: [{', '.join(texts)}], timeout: 1.5}}"
    path = saved(f"tasks: [{{id: 1.10, instruction: Go, verifier: {verifier}}}]")
    (task,) = read_suite(path, Quarantine()).tasks
    [(verifier, _)] = task.verifiers
    assert (task.id, verifier.match, verifier.timeout) == ("1.10", texts, 1.5)


def test_front_matter_is_read_in_any_letter_case():
    assert front_matter("---\nName: a\n---\n", Path()) == {"name": "a"}


def test_a_scripted_role_is_read_in_any_letter_case():
    path = saved('{"role": "User", "text": "a"}\n{"role": "Assistant", "text": "b"}')
    assert [answer.text for answer in read_script(path)["main"]] == ["b"]


@pytest.mark.parametrize(
    "spelling",
    [
        "Fri Mar 15 2024 01:00:00 GMT+0100 (Central European Standard Time)",
        "2024-03-14 19:00 UTC-05:00",
        "20240315000000",
        202403150000,
        20240315,
    ],
)
def test_a_time_that_looks_like_another_is_read_rightly(spelling):
    assert to_seconds(spelling) == MARCH_15


@pytest.mark.parametrize("dates", [("15/03/2024", "02/04/2024"), ("3/15/24", "4/2/24")])
def test_one_clear_date_settles_the_others(dates):
    path = saved(
        "Report\n\nText;Success;Date\n" + "".join(f"a;1;{one}\n" for one in dates), "a.csv"
    )
    assert [trace.timestamp for trace in read_traces(path)] == [MARCH_15, APRIL_2]
    assert [one.time for one in read_source(path).entries] == [MARCH_15, APRIL_2]


@pytest.mark.parametrize(
    ("text", "latencies"),
    [
        ('success,latency\n1,"1,500 ms"\n1,2.5 Sec', [1500, 2500]),
        ("success,Latency (\u00b5s)\n1,2000\n1,n/a", [2, None]),
        ("success,duration_min\n1,0.5", [30_000]),
        ("score;latency_ms\n0,9;1.500", [1500]),
        ("Score\n\nsuccess;latency_ms\nVERDADERO;2", [2]),
        ("task,success,latency_ms\ntotal,1,2\nTotal,,2", [2]),
        ("\ufeff\ufeffsuccess,latency_ms\r\r\n1,2\r\r\n\x1a", [2]),
    ],
    ids=range(7),
)
def test_a_table_of_traces_is_read_as_it_was_meant(text, latencies):
    assert [trace.latency_ms for trace in read_traces(saved(text.encode()))] == latencies


def test_a_quarantine_may_be_a_table_and_an_empty_id_names_no_case():
    listed = Quarantine().read(saved("ID;Question;Reason\n;Who?;wrong gold\n", "q.csv"))
    assert (listed.reason(None, "who?"), listed.reason(None, "Why?")) == ("wrong gold", None)


def test_a_quarantine_finds_a_case_however_its_id_or_its_accents_are_written():
    listed = Quarantine().read(
        saved("id,question,reason\n17.0,,a\n,Cafe\u0301?,b\n".encode(), "q.csv")
    )
    assert [listed.reason(name) for name in ("17", "Caf\u00e9?", "170")] == ["a", "b", None]


@pytest.mark.parametrize(
    ("old", "new", "paired"),
    [
        ("1 2", "1.0 2.0", ("1 2", "1 2")),
        ("1.0 2.0", "1 2", ("1 2", "1 2")),
        ("1.0 1.1", "1.0 1.1", ("1.0 1.1", "1.0 1.1")),
        ("1 2", "1 1.0", ("1 2", "1 1.0")),
    ],
)
def test_cases_pair_though_one_file_has_its_ids_as_floats(old, new, paired):
    files = [
        read_results(saved("id,ok\n" + "".join(f"{one},1\n" for one in ids.split()), name))
        for ids, name in ((old, "a"), (new, "b"))
    ]
    arms = from_two_files(*files, None, None)
    assert tuple(" ".join(one.case_id for one in arm) for arm in arms) == paired


def test_nested_metrics_and_usage_may_be_numbers_in_quotes():
    run = {"ok": True, "metrics": {"tone": "0.5", "by": "Ana"}, "usage": {"total_tokens": "12"}}
    (trace,) = read_traces(saved(json.dumps(run)))
    assert (trace.metrics, trace.tokens) == ({"tone": 0.5}, 12)


@pytest.mark.parametrize(("other", "latency"), [("0,5", 1250), ("0.5", 1_250_000), ("2", None)])
def test_a_junit_reports_other_times_settle_one_with_a_comma(other, latency):
    cases = f'<testcase name="a" time="1,250"/><testcase name="b" time="{other}"/>'
    assert read_traces(saved(f"<testsuite>{cases}</testsuite>"))[0].latency_ms == latency


@pytest.mark.parametrize(
    ("table", "notes"),
    [
        ("text\n#1 rule: test first\nPort 80\n", ["#1 rule: test first", "Port 80"]),
        ("text,kind\n# a comment\nPort 80,fact\n", ["Port 80"]),
        ("Notes\n\n| text | kind |\n|:---|---:|\n| Port 80 | fact |\n", ["Port 80"]),
    ],
)
def test_a_tables_notes_are_told_from_its_comments_and_rules(table, notes):
    assert [one.text for one in read_source(saved(table, "a.csv")).entries] == notes


@pytest.mark.parametrize("title", ["[WIP] Plan", "[file] [line]", "@ana's plan", "`x` y", "*.py"])
def test_front_matter_may_have_a_value_that_yaml_wants_quoted(title):
    text = f"---\ntitle: {title}\ntags: [a, b] # two\ndate: 2024-03-15\n---\nPort 80.\n"
    (note,) = read_source(saved(text, "a.md")).entries
    assert (note.text, note.time) == (f"{title}: Port 80.\n(tags: a, b)", MARCH_15)


def test_a_path_with_a_comma_can_be_given_in_a_list():
    assert list(read_file(saved('protect = ["a, b"]'))["protect"]) == ["a, b"]


def suite(path):
    return read_suite(path, Quarantine())


def config(path):
    return FileAdapter(path).read()


@pytest.mark.parametrize(
    ("read", "name", "content", "cause"),
    [
        (read_traces, "a", "success;latency_ms\n1;1.500", "line 2.*two ways"),
        (read_traces, "a", 'success,latency_ms\n1,"1,2,3"', "not a number"),
        (read_traces, "a", "success,Success\n1,0", "two columns"),
        (read_traces, "a", "ok,date\n1,13/1/24\n1,1/13/24\n1,1/2/24", "line 4.*more than one way"),
        (read_traces, "a", "ok,date\n1,2024-13-01", "no such month"),
        (read_traces, "a", "ok,date\n1,9999-12-31", "not a time"),
        (read_traces, "a", '{"success": true, "success": false}', "'success' is there twice"),
        (read_traces, "a", "{'success': True}", "looks like Python"),
        (read_traces, "a", '{"success": true}\n{"success": ', "line 2.*cut short"),
        (read_traces, "a.xlsx", b"PK\3\4\xff", "workbook"),
        (read_source, "a.csv", "title,body\na,b", "no column named text"),
        (read_source, "a.csv", "who,type,body\nAnn,text,Hi\nBo,text,Yo", "no column named text"),
        (read_traces, "a", "Ticket,QA,Time\nT-0,Pass,1.85\nT-1,Fail,2", "--map success"),
        (read_traces, "a", "Ticket;State\nA;ok\nB;error\nC;ok", "--map success"),
        (read_traces, "a", "QA\nPass\nFail\nPass", "--map success"),
        (read_traces, "a", "Question,Result\nIs it red?,yes", "--map success.*Question, Result"),
        (read_source, "a.txt", '{"text": "a"}\n{"text": "b"}\n{"te', "line 3"),
        (read_servers, "a", '{\n// mine\n"mcpServers": {}}', "line 2.*no comments"),
        (read_servers, "a", '{"mcpServers": {},\n}', "comma after the last"),
        (read_file, "a", "max_cost = 1,5", "decimal point"),
        (read_file, "a", "model = \u201ca\u201d", "straight quotes"),
        (read_file, "a", "max_steps = 1\nMax_Steps = 2", "Max_Steps"),
        (config, "a.json", "```json\n{}\n```", "Markdown fence"),
        (config, "a.toml", "a = {\n b = 1,\n}\nc = 1,5", "line 4.*decimal point"),
        (config, "a.yaml", "a:\n\tb: c", "line 2.*not tabs"),
        (read_graph, "a.yaml", "objective: a\nObjective: b", "line 2.*twice"),
        (read_graph, "a.yaml", f"objective:\u00a0{'a ' * 40}\nnodes:", "Line 1 has a no-break"),
        (read_source, "a.tsv", 'text\tkind\n"Short" is best\tfact', "line 2.*double its own"),
        (read_file, "a", 'protect = "a.py, b.py"', "protect.*Write a list"),
        (suite, "a", "tasks:\n- id: a\n  instruction: b\n  protect: a,b", "line 4.*Write a list"),
        (
            read_graph,
            "a.yaml",
            "nodes:\n  a:\n    role: builder\n    contract:\n      ownership: src, tests",
            "line 5.*Write a list",
        ),
    ],
    ids=range(31),
)
def test_what_is_unclear_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(saved(content, name))


@pytest.mark.parametrize("title", ["", "Results, May, final\n", "Results,,\n\n"])
@pytest.mark.parametrize("column", ["Result", "Pass"])
def test_a_value_that_is_spelled_like_a_column_makes_no_header(title, column):
    table = f"{title}Ticket,{column},Response time (s)\nT-0,Pass,1.5\nT-1,Fail,2\n"
    runs = read_traces(saved(table))
    assert [(run.success, run.latency_ms) for run in runs] == [(True, 1500), (False, 2000)]
