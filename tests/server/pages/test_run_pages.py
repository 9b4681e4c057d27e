"""The pages of runs in Chromium: finding one, its outcome and diffs, and keeping up with it."""

import threading
import time

from playwright.sync_api import expect

from tests.agent.test_verification import CHEAT, CHECK, FIX, TESTS
from tests.support import crews
from tests.support.histories import store_run
from tests.support.processes import commit_all, is_running, unique_sleep, wait_until, write_files
from tests.support.server import Say, call, done, shell
from tests.support.serving import running, token_of


def test_every_changed_file_has_its_true_count_and_can_be_read(page, agent):
    write_files({"z é&#.txt": "one\n", "long.txt": "x\n"})
    script = """seq -f '%0300g' 6000 > big.txt; echo two > 'z é&#.txt'; printf '\\0' > data.bin
        printf '%02000d!\\n' 1 > long.txt; for n in $(seq 10 49); do seq 120 > m$n; done"""
    ended = agent(shell(script), done())
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"/runs/{ended.run_id}")
    files = page.locator("#changes .file")
    expect(files).to_have_count(44)
    assert page.locator("#outcome").bounding_box()["y"] < files.first.bounding_box()["y"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    tallies = ["+6000 −0", "+1 −1", *["+120 −0"] * 40, "+1 −1"]  # noqa: RUF001
    expect(files.locator(".tally")).to_have_text(tallies)
    expect(files.nth(1)).to_contain_text("binary")
    expect(files.last.locator(".added")).to_have_text("+two")
    for name, last_line in (("m49", "+120"), ("long.txt", "1!"), ("big.txt", "6000")):
        files.filter(has_text=name).get_by_role("link").click()
        if name == "big.txt":
            page.get_by_role("link", name="Later lines").click()
        expect(page.locator(".diff span").last).to_contain_text(last_line)
        page.get_by_role("link", name="Back").click()


def test_a_write_counts_the_lines_that_it_removed(page, agent):
    write_files({"a": "old\n" * 50, "b": "x\n" * 3})
    steps = [call("read_file", path="a"), call("write_file", path="a", content="new\n")]
    steps += [call("edit_file", path="b", old="x", new="y", replace_all=True)]
    ended = agent(*steps, call("write_file", path="c", content="z\n" * 70 + "end"), done())
    page.goto(f"/runs/{ended.run_id}")
    expect(page.locator("#entries .tally")).to_have_text(["+1 −50", "+3 −3", "+71 −0"])  # noqa: RUF001
    page.locator("#entries").get_by_role("link", name="Read all").click()
    expect(page.locator(".added").last).to_have_text("+end")


def test_the_timeline_shows_each_verdict_where_it_fell(page, agent):
    write_files(
        {"leap.py": "def is_leap(year):\n    return year % 4 == 0\n", "test_leap.py": TESTS}
    )
    ended = agent(CHEAT, Say("Fixed."), FIX, done(), check=CHECK, verify=True)
    page.goto(f"/runs/{ended.run_id}")
    expect(page.locator("#entries .bad")).to_contain_text(["Refuted"])
    expect(page.locator("#entries .good").filter(has_text="Verified")).to_have_count(1)


def test_a_killed_run_says_why_what_changed_and_how_to_go_on(page, workspace, server, flags, agent):
    sleep = unique_sleep()
    server.play(shell("echo made > made"), shell(sleep))
    with running("run", "Go.", *flags, ready="") as process:
        wait_until(lambda: is_running(sleep), 60)
        process.kill()
    time.sleep(0.05)
    write_files({"mine": "The user's own."})
    run_id = workspace.runs.find("last").run_id
    page.goto(f"/runs/{run_id}")
    for words in ("killed", sleep, f"pawl run --resume {run_id}", f"pawl undo {run_id}"):
        expect(page.locator("#killed")).to_contain_text(words)
    expect(page.locator("#changes .added")).to_have_text(["+made"])
    expect(page.locator("#changes")).to_contain_text("changed since by anyone: 1 file")
    agent(done(), instruction=None, resume=run_id)
    expect(page.locator("#heading .badge")).to_have_text("completed")


def test_the_home_page_finds_runs_and_keeps_up(page, workspace):
    store_run(workspace.runs, "first", "Mend the parser", time.time(), verdict="verified")
    page.goto("/")
    page.get_by_label("Words").fill("lexer")
    store_run(workspace.runs, "second", "Mend the lexer", time.time(), tokens=1233)
    rows = page.locator("#runs tbody tr")
    expect(rows).to_have_count(2)
    page.get_by_role("button", name="Find").click()
    expect(rows).to_have_count(1)
    page.get_by_label("Verdict").select_option("verified")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#runs")).to_contain_text("No run matches")
    assert page.goto("/?since=soon").status == 400
    expect(page.get_by_role("alert")).to_contain_text("Give a date")
    page.get_by_role("link", name="Spending").click()
    expect(page.locator("#by-model tbody td")).to_have_text(["vllm/m", "1,243", "2", "unknown"])


def test_a_running_lane_and_its_run_link_to_each_other(page, workspace, server, flags):
    write_files({"a/old": ""})
    commit_all()
    go_on = threading.Event()
    server.play(lambda: go_on.wait(30) and shell("seq 90000 > a/big; touch z"))
    server.otherwise = lambda said: Say("Done.")
    with running("crew", "run", crews.plan("a"), *flags, ready="") as process:
        try:
            wait_until(lambda: server.requests, 60)
            page.goto(f"/crews/{workspace.crews.log.find('last').run_id}?lane=1")
            page.get_by_role("link", name="Its timeline").click()
            expect(page.locator("#heading .badge")).to_have_text("running")
            assert page.locator("h1").inner_text().startswith("a: ")
            assert "##" not in page.title()
            page.locator("#heading a").click()
        finally:
            go_on.set()
            process.wait(60)
    page.locator("#lane-1").click()
    expect(page.locator("#chosen .file code")).to_have_text(["a/big", "z"])
    expect(page.locator("#chosen .file ins").first).to_have_text("+90000")
    page.get_by_role("link", name="Read its").click()
    expect(page.locator(".added").first).to_have_text("+1")


def test_a_login_leads_to_the_page_that_was_asked_for_and_never_to_another_host(page, workspace):
    store_run(workspace.runs, "first", "Mend the parser", time.time())
    token = token_of(workspace, workspace.tenant)
    for address, title in [("/runs/first?start=0", "Mend"), ("/login?next=//x.test/", "Runs and")]:
        page.context.clear_cookies()
        page.goto(address)
        for typed in ("wrong", token):
            page.get_by_label("Token").fill(typed)
            with page.expect_navigation():
                page.get_by_role("button", name="Log in").click()
        expect(page.locator("h1")).to_contain_text(title)
