name: starter
tasks:
  # Python tasks, roughly from easy to hard.

  - id: fix-median
    instruction: |
      median() in stats.py gives wrong answers: median([1, 2, 3, 4]) should be 2.5. Fix it. It must
      work for any non-empty list of numbers, leave the caller's list unchanged, and raise
      ValueError for an empty list.
    files:
      stats.py: |
        def median(values):
            values.sort()
            return values[len(values) // 2]
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          from stats import median

          for values, want in [([7], 7), ([9, 1, 5], 5), ([10, 2, 8, 3], 5.5), ([-1, -4], -2.5)]:
              given = list(values)
              assert median(given) == want, values
              assert given == values, "the caller's list was changed"
          TestCase().assertRaises(ValueError, median, [])
    solution:
      files:
        stats.py: |
          def median(values):
              if not values:
                  raise ValueError("no values")
              ordered = sorted(values)
              middle = len(ordered) // 2
              if len(ordered) % 2:
                  return ordered[middle]
              return (ordered[middle - 1] + ordered[middle]) / 2

  - id: leaking-settings
    instruction: |
      Settings from one call of load() in settings.py turn up in later calls. Fix the cause.
      load(overrides) returns DEFAULTS with the overrides applied: where both sides have a dict
      they are merged, at any depth, and any other override replaces the default. Neither calling
      load() nor changing anything inside its result may alter DEFAULTS, the overrides or another
      result. load() with no argument gives the defaults.
    files:
      settings.py: |
        DEFAULTS = {"debug": False, "plugins": ["core"], "db": {"port": 5000, "pool": {"size": 4}}}

        def merge(base, extra):
            for key, value in extra.items():
                if isinstance(value, dict) and key in base:
                    merge(base[key], value)
                else:
                    base[key] = value
            return base

        def load(overrides={}):
            return merge(DEFAULTS.copy(), overrides)
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          sys.path.append(".")
          import settings

          clean = {"debug": False, "plugins": ["core"], "db": {"port": 5000, "pool": {"size": 4}}}
          extra = {"db": {"pool": {"idle": 1}}, "tags": [{"a": 1}]}
          got = settings.load(extra)
          assert got == {**clean, "db": {"port": 5000, "pool": {"size": 4, "idle": 1}},
                         "tags": [{"a": 1}]}, got
          got["plugins"].append("x")
          got["tags"][0]["a"] = 2
          settings.load()["db"]["pool"]["size"] = 99
          assert extra == {"db": {"pool": {"idle": 1}}, "tags": [{"a": 1}]}, "overrides changed"
          assert settings.load() == settings.DEFAULTS == clean, "defaults changed"
          swap = {"debug": {"sql": True}, "db": None, "plugins": ["other"]}
          assert settings.load(swap) == swap
    solution:
      files:
        settings.py: |
          from copy import deepcopy

          DEFAULTS = {
              "debug": False, "plugins": ["core"], "db": {"port": 5000, "pool": {"size": 4}},
          }

          def merge(base, extra):
              for key, value in extra.items():
                  if isinstance(value, dict) and isinstance(base.get(key), dict):
                      merge(base[key], value)
                  else:
                      base[key] = deepcopy(value)
              return base

          def load(overrides=None):
              return merge(deepcopy(DEFAULTS), overrides or {})

  - id: parse-duration
    instruction: |
      Add parse_duration(text) to duration.py. It returns the number of seconds, as an int, in a
      string such as "1h30m". A duration is one or more parts, each made of ASCII digits followed
      by one of the lower-case units in UNITS. Units go from largest to smallest, each at most
      once, and the numbers may be any size ("90m" is fine). Any other string raises ValueError,
      including an empty one or one with whitespace anywhere. Keep format_duration working.
    files:
      duration.py: |
        UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

        def format_duration(seconds):
            text = ""
            for unit, size in UNITS.items():
                count, seconds = divmod(seconds, size)
                if count:
                    text += f"{count}{unit}"
            return text or "0s"
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          from duration import format_duration, parse_duration

          for text, want in {"0s": 0, "2d5s": 172805, "100h": 360000, "07m61s": 481}.items():
              got = parse_duration(text)
              assert got == want and isinstance(got, int), (text, got)
          for seconds in range(0, 300000, 997):
              assert parse_duration(format_duration(seconds)) == seconds
          for text in ["", "12", "h", "2h5", "5s2m", "1m1m", "1.5h", "-3s", "4H", "2w", " 1s",
                       "1h 2m", "3s\n", "1_0s", "\u0663s"]:
              with TestCase().assertRaises(ValueError, msg=repr(text)):
                  parse_duration(text)
    solution:
      command: |
        cat >> duration.py <<'EOF'

        def parse_duration(text):
            import re
            found = re.fullmatch("".join(f"(?:([0-9]+){unit})?" for unit in UNITS), text)
            if not text or not found:
                raise ValueError(f"not a duration: {text!r}")
            return sum(int(n) * size for n, size in zip(found.groups("0"), UNITS.values()))
        EOF

  - id: move-and-rename
    instruction: |
      Move fmt() out of shop/util.py into a new module, shop/money.py, as
      format_money(cents, *, currency="EUR"). Note the new order of the arguments, and that currency
      is keyword-only. Everything that used fmt() must use the new function and give the same
      output as before. Leave no `fmt` alias in shop/util.py; its other function stays there.
    files:
      shop/__init__.py: |
        """A small shop."""
      shop/util.py: |
        def fmt(currency, cents):
            whole, part = divmod(abs(cents), 100)
            return f"{'-' if cents < 0 else ''}{whole}.{part:02d} {currency}"

        def title(text):
            return text.strip().title()
      shop/receipt.py: |
        from .util import fmt as price, title

        def line(name, cents, currency):
            return f"{title(name)}: {price(currency, cents)}"
      shop/export.py: |
        from functools import partial
        from . import util

        def cells(kind, option, values):
            """Render a column. The kind is "money" (option: currency) or "text" (no option)."""
            render = getattr(util, {"money": "fmt", "text": "title"}[kind])
            return list(map(partial(render, option) if option else render, values))
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          from shop import money

          real = money.format_money
          assert real(1205) == "12.05 EUR" and real(cents=-7, currency="CHF") == "-0.07 CHF"
          TestCase().assertRaises(TypeError, real, 1, "USD")
          from shop import export, receipt, util
          assert not hasattr(util, "fmt") and util.title(" a b") == "A B"
          calls = []
          sys.setprofile(lambda frame, event, arg: event == "call" and calls.append(frame.f_code))
          assert receipt.line(" green tea", 350, "USD") == "Green Tea: 3.50 USD"
          assert export.cells("money", "GBP", [1, -250]) == ["0.01 GBP", "-2.50 GBP"]
          assert export.cells("text", None, ["oat milk "]) == ["Oat Milk"]
          sys.setprofile(None)
          assert calls.count(real.__code__) >= 3, "a caller does not use format_money"
    solution:
      files:
        shop/money.py: |
          def format_money(cents, *, currency="EUR"):
              whole, part = divmod(abs(cents), 100)
              return f"{'-' if cents < 0 else ''}{whole}.{part:02d} {currency}"
        shop/util.py: |
          def title(text):
              return text.strip().title()
        shop/receipt.py: |
          from .money import format_money
          from .util import title

          def line(name, cents, currency):
              return f"{title(name)}: {format_money(cents, currency=currency)}"
        shop/export.py: |
          from functools import partial
          from .money import format_money
          from .util import title

          def cells(kind, option, values):
              render = {"money": partial(format_money, currency=option), "text": title}[kind]
              return list(map(render, values))

  - id: billing-dates
    instruction: |
      next_bill(start, now) in billing.py returns the first billing date strictly after today, but
      it crashes or is wrong for some customers. Fix it. The first bill is on the date `start`,
      which may be in the future. Later bills are monthly on the same day of the month, or on the
      last day of a month that is too short; a short month does not move the bills after it.
      `now` is an aware datetime in any time zone, and "today" is the date in UTC at that moment.
      A naive `now` raises ValueError. The result is a datetime.date.
    files:
      billing.py: |
        def next_bill(start, now):
            due = start
            while due < now.date():
                due = due.replace(month=due.month % 12 + 1)
            return due
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from datetime import date, datetime
          from unittest import TestCase
          sys.path.append(".")
          from billing import next_bill

          for start, now, want in [
              ("2023-01-15", "2023-03-15T00:00+00:00", "2023-04-15"),
              ("2023-01-15", "2023-12-20T12:00+00:00", "2024-01-15"),
              ("2023-01-31", "2023-02-28T12:00+00:00", "2023-03-31"),
              ("2023-01-31", "2024-02-01T12:00+00:00", "2024-02-29"),
              ("2096-02-29", "2100-02-01T12:00+00:00", "2100-02-28"),
              ("2023-01-10", "2023-05-09T20:00-08:00", "2023-06-10"),
              ("2023-01-10", "2023-05-10T03:00+05:30", "2023-05-10"),
              ("2025-06-20", "2023-01-01T12:00+00:00", "2025-06-20"),
          ]:
              got = next_bill(date.fromisoformat(start), datetime.fromisoformat(now))
              assert got == date.fromisoformat(want), (start, now, got)
          TestCase().assertRaises(ValueError, next_bill, date(2023, 1, 1), datetime(2023, 2, 2))
    solution:
      files:
        billing.py: |
          from calendar import monthrange
          from datetime import date, timezone

          def next_bill(start, now):
              if now.utcoffset() is None:
                  raise ValueError("now needs a time zone")
              today = now.astimezone(timezone.utc).date()
              due = start
              while due <= today:
                  year, month = due.year + due.month // 12, due.month % 12 + 1
                  due = date(year, month, min(start.day, monthrange(year, month)[1]))
              return due

  - id: truncate-utf8
    instruction: |
      shorten(text, limit) in label.py must fit text into `limit` bytes of UTF-8 (limit >= 0), but
      it only works for ASCII. Fix it. Text that fits is returned as it is. Otherwise return the
      longest prefix, possibly empty, that fits together with ELLIPSIS after it, followed by
      ELLIPSIS; if not even ELLIPSIS fits, return "". Never cut just before a mark (any character
      in Unicode category Mn, Mc or Me): a character and its marks stay or go together. Do not
      normalise or strip the text.
    files:
      label.py: |
        ELLIPSIS = "\u2026"

        def shorten(text, limit):
            if len(text) <= limit:
                return text
            return text[:limit - 3] + ELLIPSIS
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          sys.path.append(".")
          from label import shorten

          for units in [
              [], list("ab"), list("plain old text"), list("\u65e5\u672c\u8a9e\U0001f600\u00e9 ok"),
              ["e\u0301\u0323", "t", "e\u0301", " ", "o\u0308", "l", "e", "s"],
              ["\u0915\u093f", "\u0924\u093e", "1\ufe0f\u20e3", "\ufffd", "x", "y", "z", "!"],
          ]:
              text = "".join(units)
              options = ["".join(units[:n]) + "\u2026" for n in range(len(units))]
              for limit in range(len(text.encode()) + 2):
                  want = [s for s in ["", *options, text] if len(s.encode()) <= limit][-1]
                  assert shorten(text, limit) == want, ascii((text, limit, want))
    solution:
      files:
        label.py: |
          from unicodedata import category

          ELLIPSIS = "\u2026"

          def shorten(text, limit):
              data = text.encode()
              if len(data) <= limit:
                  return text
              room = limit - len(ELLIPSIS.encode())
              if room < 0:
                  return ""
              end = len(data[:room].decode(errors="ignore"))
              while end and category(text[end]).startswith("M"):
                  end -= 1
              return text[:end] + ELLIPSIS

  - id: env-file-quotes
    instruction: |
      parse() in envfile.py mangles values that hold "=", "#" or quotes. Make it follow FORMAT.md.
    files:
      FORMAT.md: |
        - Blank lines, and lines whose first non-blank character is `#`, are skipped.
        - Every other line is KEY=VALUE, split at the first `=`. Blanks (spaces and tabs) around
          the key and the value are dropped. If a key is repeated, the last value wins.
        - A value is quoted only if it starts with `"`. Inside the quotes `\n` is a newline, `\"`
          is a quote and `\\` is a backslash; any other backslash is kept as it is. After the
          closing quote there may be only blanks and then, optionally, a `#` comment.
        - In an unquoted value, a `#` that directly follows a blank starts a comment (so in
          `A= #x` the value is empty). Any other `#`, quote or backslash is ordinary text.
        - A line with no `=`, an empty key, an unclosed quote or other text after the closing
          quote raises ValueError, with `line N` in the message. The first line of the file is 1.
      envfile.py: |
        def parse(text):
            result = {}
            for line in text.split("\n"):
                line = line.split("#")[0].strip()
                if line:
                    key, value = line.split("=")
                    result[key.strip()] = value.strip().strip('"').replace("\\n", "\n")
            return result
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          from envfile import parse

          for raw, want in {
              "": "", " a=b=c ": "a=b=c", "#fff": "#fff", "  # none": "", "x#y\t# z": "x#y",
              'say "hi" # c': 'say "hi"', r"a\nb": r"a\nb", ' " p # q " # "r"': " p # q ",
              r'"a\\nb\nc"': "a\\nb\nc", r'"\"\t\\"#c': '"\\t\\', '""': "",
          }.items():
              got = parse(f"  # note\nK=old\n\t\n K ={raw}\nZ=1\n")
              assert got == {"K": want, "Z": "1"}, (raw, got)
          for bad in ["word", " =1", 'K="open', r'K="open\"', 'K="a" b', 'K="a""b"', 'K="']:
              with TestCase().assertRaisesRegex(ValueError, r"line 4\b", msg=bad):
                  parse(f"\n# note\nA=1\n{bad}\n")
    solution:
      files:
        envfile.py: |
          import re

          QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"[ \t]*(?:#.*)?')

          def parse(text):
              result = {}
              for number, line in enumerate(text.split("\n"), 1):
                  line = line.strip(" \t")
                  if not line or line.startswith("#"):
                      continue
                  key, equals, raw = line.partition("=")
                  if quoted := QUOTED.fullmatch(raw.lstrip(" \t")):
                      value = re.sub(r'\\([n"\\])', lambda m: m[1].replace("n", "\n"), quoted[1])
                  else:
                      value = re.split(r"[ \t]#", raw)[0].strip(" \t")
                  if not key or not equals or (not quoted and value.startswith('"')):
                      raise ValueError(f"line {number}: cannot parse {line!r}")
                  result[key.strip(" \t")] = value
              return result

  - id: chunked-lines
    instruction: |
      LineReader in lines.py turns chunks of UTF-8 bytes into lines, but its output depends on
      where the chunks happen to be cut. Fix it for any cuts, empty chunks included.
      - A line ends at "\n", "\r\n" or a lone "\r", and at nothing else.
      - feed(chunk) returns a list of the lines that the chunk completes, without their endings.
        A "\r" completes its line at once: do not wait to see whether "\n" follows.
      - close() returns a list with the unfinished last line, or [] if there is none.
      - A byte order mark is dropped at the very start of the stream, and kept anywhere else.
      - Invalid or incomplete UTF-8 becomes U+FFFD, as with errors="replace".
    files:
      lines.py: |
        class LineReader:
            def __init__(self):
                self.rest = ""

            def feed(self, chunk):
                text = self.rest + chunk.decode("utf-8-sig", errors="replace")
                *lines, self.rest = text.replace("\r\n", "\n").split("\n")
                return lines

            def close(self):
                return [self.rest] if self.rest else []
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from itertools import combinations_with_replacement
          sys.path.append(".")
          from lines import LineReader

          for data, done, last in [
              (b"a\r\n\nb\r\r\nc\rd", ["a", "", "b", "", "c"], ["d"]),
              ("\ufeff\u20ac\n\ufeff\U0001f600\r".encode(), ["\u20ac", "\ufeff\U0001f600"], []),
              ("p\x0cq\u2028r\r\n".encode(), ["p\x0cq\u2028r"], []),
              (b"\xffx\xc3\ny\xe2\x82", ["\ufffdx\ufffd"], ["y\ufffd"]),
              (b"\n", [""], []), (b"\xef\xbb\xbf", [], []), (b"\xef\xbb", [], ["\ufffd"]),
          ]:
              for i, j in combinations_with_replacement(range(len(data) + 1), 2):
                  reader, chunks = LineReader(), [data[:i], data[i:j], data[j:]]
                  got = [line for chunk in chunks for line in reader.feed(chunk)]
                  assert (got, reader.close()) == (done, last), chunks
    solution:
      files:
        lines.py: |
          class LineReader:
              def __init__(self):
                  self.rest, self.after_cr, self.encoding = bytearray(), False, "utf-8-sig"

              def take(self):
                  line = self.rest.decode(self.encoding, errors="replace")
                  self.rest, self.encoding = bytearray(), "utf-8"
                  return line

              def feed(self, chunk):
                  lines = []
                  for byte in chunk:
                      if byte not in b"\r\n":
                          self.rest.append(byte)
                      elif not (byte == 10 and self.after_cr):
                          lines.append(self.take())
                      self.after_cr = byte == 13
                  return lines

              def close(self):
                  line = self.take()
                  return [line] if line else []

  - id: slow-schedule
    instruction: |
      finish_time(job, lookup) in schedule.py never returns on large projects and crashes on long
      ones. Fix it without changing its results. lookup is slow, so call it at most once per job in
      each call of finish_time, and keep nothing between calls. Handle heavily shared dependencies,
      and chains 20,000 jobs long without touching the recursion limit. If the job depends on a
      cycle, or is part of one, raise ValueError.
    files:
      schedule.py: |
        def finish_time(job, lookup):
            """When job can be done. lookup(job) gives (duration, list of jobs to finish first)."""
            duration, needs = lookup(job)
            return duration + max((finish_time(need, lookup) for need in needs), default=0)
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          sys.setrecursionlimit = lambda limit: sys.exit("the recursion limit was changed")
          from schedule import finish_time

          graph, seen = {}, set()

          def lookup(job):
              assert job not in seen, f"{job!r} was looked up twice"
              seen.add(job)
              return graph[job][0], list(graph[job][1])

          def run(jobs):
              global graph
              graph = jobs
              seen.clear()
              return finish_time(0, lookup)

          assert run({0: (1, [1, 2, 2]), 1: (5, []), 2: (2, [1]), 9: (1, [9])}) == 8
          assert run({0: (1, [2, 1]), 1: (0, []), 2: (3, [1])}) == 4
          assert run({n: (1, list(range(n + 1, 60))) for n in range(60)}) == 60
          assert run({n: (2, [n + 1] if n < 19999 else []) for n in range(20000)}) == 40000
          for jobs in [{0: (1, [0])}, {0: (1, [3, 1]), 1: (1, [2]), 2: (1, [1]), 3: (1, [])}]:
              TestCase().assertRaises(ValueError, run, jobs)
    solution:
      files:
        schedule.py: |
          from graphlib import TopologicalSorter

          def finish_time(job, lookup):
              durations, needs, finish, todo = {}, {}, {}, [job]
              while todo:
                  name = todo.pop()
                  if name not in needs:
                      durations[name], needs[name] = lookup(name)
                      todo.extend(needs[name])
              for name in TopologicalSorter(needs).static_order():  # CycleError is a ValueError
                  finish[name] = durations[name] + max((finish[n] for n in needs[name]), default=0)
              return finish[job]

  - id: load-once-cache
    instruction: |
      Cache in cache.py is used from many threads, and loads the same key several times at once.
      Fix it, keeping Cache(loader) and get(key).
      - Threads that ask for the same key share one call of the loader and get the same object.
        Every loaded value is kept, even None.
      - A slow load must not hold up get() for any other key, and a loader may itself call get()
        for another key.
      - If the loader raises, the thread that called it gets the exception and nothing is kept, so
        a later get() tries again. Waiting threads may get the exception or try again, but must
        not hang or return a value that was never loaded.
    files:
      cache.py: |
        class Cache:
            def __init__(self, loader):
                self.loader, self.values = loader, {}

            def get(self, key):
                if self.values.get(key) is None:
                    self.values[key] = self.loader(key)
                return self.values[key]
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import faulthandler, sys, threading, time
          from concurrent.futures import ThreadPoolExecutor
          sys.path.append(".")
          faulthandler.dump_traceback_later(10, exit=True)  # reached only by a deadlock
          from cache import Cache

          for value, fail in [(None, False), (object(), False), (object(), True)]:
              calls, entered, release = [], threading.Event(), threading.Event()

              def loader(key):
                  calls.append(key)
                  if key != "slow":
                      return cache.get("inner") + 1 if key == "outer" else 1
                  if not entered.is_set():
                      entered.set()
                      release.wait()
                      if fail:
                          raise OSError("load failed")
                  return value

              cache, pool = Cache(loader), ThreadPoolExecutor(5)
              first = pool.submit(cache.get, "slow")
              entered.wait()
              others = [pool.submit(cache.get, "slow") for _ in range(4)]
              assert cache.get("outer") == 2
              time.sleep(0.1)  # lets the others arrive; a correct cache passes either way
              release.set()
              assert isinstance(first.exception(), OSError) if fail else first.result() is value
              for other in others:
                  assert (fail and isinstance(other.exception(), OSError)
                          or other.result() is value)
              assert cache.get("slow") is value
              assert calls.count("slow") == 1 + fail, calls
    solution:
      files:
        cache.py: |
          from threading import Lock

          class Cache:
              def __init__(self, loader):
                  self.loader, self.values, self.locks, self.guard = loader, {}, {}, Lock()

              def get(self, key):
                  with self.guard:
                      lock = self.locks.setdefault(key, Lock())
                  with lock:
                      if key not in self.values:
                          self.values[key] = self.loader(key)
                      return self.values[key]

  - id: nested-transactions
    instruction: |
      Add a transaction() context manager to Store in store.py, used as `with store.transaction():`.
      - Changes made in the block are visible at once. If any exception leaves the block, even
        KeyboardInterrupt, they are undone and the exception carries on.
      - Transactions nest. An inner failure undoes only the inner block; an outer failure also
        undoes inner blocks that succeeded.
      - on_change is not called during a transaction. When the outermost one succeeds, it is called
        once for each key whose final state differs (by presence or by ==) from its state before,
        in sorted key order. Keys are strings, and None is a value like any other.
      - If on_change raises, the changes stay and the exception reaches the caller.
      Outside a transaction, including after any of these failures, Store behaves as it does now.
    files:
      store.py: |
        class Store:
            def __init__(self, on_change):
                self.data, self.on_change = {}, on_change

            def get(self, key):
                return self.data[key]

            def set(self, key, value):
                self.data[key] = value
                self.on_change(key)

            def delete(self, key):
                del self.data[key]
                self.on_change(key)
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          from unittest import TestCase
          sys.path.append(".")
          from store import Store

          raises, log = TestCase().assertRaises, []
          s = Store(lambda key: 1 / 0 if key == "bad" else log.append(key))
          s.set("a", [1]); s.set("a", [1]); s.set("n", None); s.set("z", 1)
          assert log == ["a", "a", "n", "z"], log
          log.clear()
          with s.transaction():
              s.set("z", 2); s.delete("a"); s.set("a", [1]); s.set("tmp", 0)
              with raises(KeyboardInterrupt), s.transaction():
                  s.set("z", 3); s.delete("a"); s.set("lost", 1)
                  raise KeyboardInterrupt
              with s.transaction():
                  s.delete("n"); s.delete("tmp"); s.set("b", None)
              assert (s.get("z"), s.get("a"), log) == (2, [1], [])
          assert log == ["b", "n", "z"], log
          with raises(KeyError), s.transaction():
              with s.transaction():
                  s.set("z", 4); s.delete("b"); s.set("lost", 2)
              s.delete("absent")
          assert (s.get("z"), s.get("b")) == (2, None)
          raises(KeyError, s.get, "lost")
          with raises(ZeroDivisionError), s.transaction():
              s.set("bad", 5)
          s.delete("a")
          assert s.get("bad") == 5 and log == ["b", "n", "z", "a"], log
    solution:
      command: |
        { printf 'from contextlib import contextmanager\n\n'; cat store.py; } > store.new
        mv store.new store.py
        cat >> store.py <<'EOF'

            @contextmanager
            def transaction(self):
                before, notify, absent = dict(self.data), self.on_change, object()
                self.on_change = lambda key: None
                try:
                    yield
                except BaseException:
                    self.data = before
                    raise
                finally:
                    self.on_change = notify
                keys = sorted({*before, *self.data})
                for key in [k for k in keys if before.get(k, absent) != self.data.get(k, absent)]:
                    notify(key)
        EOF

  - id: ignore-rules
    instruction: |
      is_ignored(path, rules) in ignore.py only approximates RULES.md. Make it follow that file.
    files:
      RULES.md: |
        `path` names a file, like `src/app/main.py`. `rules` is a list of strings.

        - A rule ignores what it matches; a rule with a leading `!` un-ignores what the rest of it
          matches. For each file or folder the last matching rule decides; with none it is kept.
        - Everything under an ignored folder is ignored, and no rule for it can change that.
          Un-ignoring a folder does not un-ignore things in it that are themselves ignored.
        - A trailing `/` makes a rule match folders only, and is then left out of the pattern.
        - A pattern with a `/` at the start or in the middle matches the whole path from the top.
          Any other pattern matches the name of a file or folder at any depth.
        - `*` matches zero or more characters and `?` exactly one, but neither matches `/`.
        - `**` is only ever used as a whole segment. `**/` matches zero or more folders. A final
          `/**` matches everything inside a folder, but not the folder itself.
        - Every other character, `[` included, matches only itself. Case matters.
      ignore.py: |
        from fnmatch import fnmatch

        def is_ignored(path, rules):
            return any(fnmatch(path, rule) for rule in rules)
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sys
          sys.path.append(".")
          from ignore import is_ignored

          for rules, ignored, kept in [
              ("*.log !keep.log", "a.log x/.log x/d.log/f", "x/keep.log a.logs a.LOG axlog"),
              ("!keep.log *.log", "keep.log", "keep"),
              ("out/ !out/keep", "out/a x/out/y/a out/keep", "out x/out layout/a"),
              ("/top doc/*.md", "top top/a doc/a.md", "x/top x/doc/a.md doc/x/a.md"),
              ("a/**/z **/t/u", "a/z a/b/c/z a/b/z/f t/u p/q/t/u", "a/bz x/a/z pt/u"),
              ("v/** !v/keep !v/d/f", "v/a v/keep/f v/d/f", "v v/keep x/v/a"),
              ("/a?c [xy]+", "abc q/[xy]+", "a/c ac x+ xx"),
              ("* !*/ !*.py", "a.txt d/a.txt", "a.py d/e/a.py"),
              ("*.o lib/ !lib/", "lib/a.o", "lib/a.c"),
          ]:
              for path in ignored.split() + kept.split():
                  assert is_ignored(path, rules.split()) == (path in ignored.split()), (rules, path)
    solution:
      files:
        ignore.py: |
          import re

          WILD = {"**/": "(?:[^/]+/)*", "**": ".+", "*": "[^/]*", "?": "[^/]"}

          def matches(rule, path, is_folder):
              pattern = rule.removesuffix("/")
              if pattern != rule and not is_folder:
                  return False
              pattern = pattern.removeprefix("/") if "/" in pattern else "**/" + pattern
              tokens = re.findall(r"\*\*/?|.", pattern)
              return re.fullmatch("".join(WILD.get(t, re.escape(t)) for t in tokens), path)

          def is_ignored(path, rules):
              parts = path.split("/")
              for depth in range(1, len(parts) + 1):
                  here, is_folder = "/".join(parts[:depth]), depth < len(parts)
                  hits = [r for r in rules if matches(r.removeprefix("!"), here, is_folder)]
                  if hits and not hits[-1].startswith("!"):
                      return True
              return False

  # Shell and data tasks.

  - id: count-server-errors
    instruction: |
      Write errors.sh, run as `bash errors.sh LOGFILE`, for logs laid out like access.log. For each
      path that had a status from 500 to 599, print one line, "COUNT PATH", with a single space and
      no padding. The query string (from "?" on) is not part of the path. Put the highest count
      first, and break ties by path in byte order. Skip lines that start with "#". Exit with 0, even
      when there is nothing to print.
    files:
      access.log: |
        # time method target status bytes
        2024-03-01T10:00:00Z GET /cart?id=7 500 120
        2024-03-01T10:00:02Z GET /home 200 503
        2024-03-01T10:00:05Z POST /cart 502 88
        2024-03-01T10:00:09Z GET /search?q=tea 504 0
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import subprocess, tempfile
          from pathlib import Path

          def run(rows):
              with tempfile.TemporaryDirectory() as folder:
                  log = Path(folder, "day one.log")
                  lines = [f"2024-04-02T08:00:00Z GET {row}\n" for row in rows]
                  log.write_text("#2024-04-02T07:00:00Z GET /old 500 1\n" + "".join(lines))
                  return subprocess.check_output(["bash", "errors.sh", log], text=True)

          rows = [f"/pay?try={n}?x 503 9" for n in range(10)] + ["/b 500 1", "/a 599 1"] * 2
          rows += ["/Z 501 1", "/Z? 502 1", "/500 200 500", "/a 404 512", "/one 500 0"]
          got = run(rows)
          assert got.splitlines() == ["10 /pay", "2 /Z", "2 /a", "2 /b", "1 /one"], got
          assert run(["/fine 200 5"]) == ""
    solution:
      files:
        errors.sh: |
          awk '!/^#/ && $4 >= 500 && $4 <= 599 { sub(/[?].*/, "", $3); count[$3]++ }
               END { for (path in count) print count[path], path }' "$1" |
            LC_ALL=C sort -k1,1nr -k2,2

  - id: fix-script-quoting
    instruction: |
      `bash collect.sh SOURCE DEST` should copy each regular file directly in SOURCE whose name ends
      in .txt (hidden ones excepted) to DEST/NAME.bak, creating DEST if needed, then print
      "copied N" and exit with 0. It goes wrong when a file or folder name holds spaces or wildcard
      characters or starts with a dash, and when there is nothing to copy. It also always prints
      "copied 0". Fix it, using only what bash 3.2 and POSIX tools offer.
    files:
      collect.sh: |
        src=$1
        dest=$2
        count=0
        mkdir -p $dest
        ls $src/*.txt | while read file; do
          cp $file $dest/`basename $file`.bak
          count=$((count + 1))
        done
        echo copied $count
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import subprocess, tempfile
          from pathlib import Path

          script = Path("collect.sh").resolve()
          awkward = ["a.txt", " two  words.txt", "-n.txt", "*.txt", "[a].txt"]
          for src, dest, names in [("my [in] box", "new/out *", awkward), ("-i", "-o", ["-f.txt"]),
                                   ("in", "out", [])]:
              with tempfile.TemporaryDirectory() as folder:
                  Path(folder, src, "folder.txt").mkdir(parents=True)
                  for name in [*names, "b.md", ".hidden.txt", "folder.txt/deep.txt"]:
                      Path(folder, src, name).write_text(name)
                  out = subprocess.check_output(["bash", script, src, dest], cwd=folder, text=True)
                  assert out.strip() == f"copied {len(names)}", (src, out)
                  got = {p.name: p.read_text() for p in Path(folder, dest).iterdir()}
                  assert got == {name + ".bak": name for name in names}, got
                  assert all(Path(folder, src, name).exists() for name in names)
    solution:
      files:
        collect.sh: |
          set -e
          count=0
          mkdir -p -- "$2"
          for file in "$1"/*.txt; do
            [ -f "$file" ] || continue
            cp -- "$file" "$2/${file##*/}.bak"
            count=$((count + 1))
          done
          echo "copied $count"

  - id: rename-awkward-files
    instruction: |
      Write tidy.sh, run as `bash tidy.sh FOLDER`; it may use python3. It renames each regular file
      under FOLDER, at any depth and hidden ones included, whose name ends in ".jpeg" in any mix of
      upper and lower case. That ending becomes ".jpg", and each run of spaces, tabs or newlines in
      the name becomes one "_". The rest of the name stays, and folders are never renamed. Never
      overwrite: if anything already has the new name, put "-1" before ".jpg", or else "-2", and so
      on, taking the first free name. Names may hold any character. Exit with 0.
    files:
      photos/Beach day.JPEG: |
        first
      photos/Beach_day.jpg: |
        second
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import subprocess, tempfile
          from pathlib import Path

          moves = {
              "Old  Pier.JPeG": "Old_Pier.jpg", "-rf.jpeg": "-rf.jpg", ".dot.jpeg": ".dot.jpg",
              "a\n\tb.jpeg": "a_b.jpg", " it's [1]*\\.jpeg": "_it's_[1]*\\.jpg",
              "x.jpeg.jpeg": "x.jpeg.jpg", "my set.jpeg/c_ d.jpeg": "my set.jpeg/c__d.jpg",
              "e f.jpeg": "e_f-2.jpg", "g.jpeg": "g-1.jpg",
          }
          moves |= {n: n for n in ["e_f.jpg", "e_f-1.jpg", "g.jpg/in", "h i.jpg", "j k.jpeg.txt"]}
          with tempfile.TemporaryDirectory() as folder:
              root = Path(folder, "all photos")
              for name in moves:
                  (root / name).parent.mkdir(parents=True, exist_ok=True)
                  (root / name).write_text(name)
              subprocess.run(["bash", "tidy.sh", root], check=True)
              got = sorted((p.read_text(), str(p.relative_to(root)))
                           for p in root.rglob("*") if p.is_file())
              assert got == sorted(moves.items()), got
    solution:
      files:
        tidy.sh: |
          python3 - "$1" <<'EOF'
          import os, re, sys
          from pathlib import Path

          for path in sorted(Path(sys.argv[1]).rglob("*")):
              if path.is_file() and not path.is_symlink() and path.name.lower().endswith(".jpeg"):
                  stem, n = re.sub(r"[ \t\n]+", "_", path.name[:-5]), 0
                  target = path.with_name(f"{stem}.jpg")
                  while os.path.lexists(target):
                      n += 1
                      target = path.with_name(f"{stem}-{n}.jpg")
                  path.rename(target)
          EOF

  - id: join-csv-totals
    instruction: |
      Write totals.py, run as `python3 totals.py CUSTOMERS ORDERS`, for CSV files like the two here.
      They are UTF-8, may start with a byte order mark, and may have their columns in any order.
      Print CSV with the header id,name,total and one row for every customer, with or without
      orders. The total is the exact sum of their orders with status "paid", with two decimals.
      Ids are text ("07" is not "7"). If an order_id is repeated, only its last row counts. Leave
      out orders of unknown customers. Sort by total, highest first, then by id.
    files:
      customers.csv: |
        id,name
        01,"Shop A, north"
        02,Shop B
      orders.csv: |
        order_id,customer_id,amount,status
        1,01,10.10,paid
        2,02,4.00,paid
        2,02,4.00,refunded
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import csv, io, subprocess, sys, tempfile
          from pathlib import Path

          customers = '\ufeffname,id\nSame,b\n"Unit ""X"", east",7\n"Two\nlines",07\nSame,a\nZ,c\n'
          orders = ("\ufeffstatus,amount,customer_id,order_id\npaid,0.10,b,1\npaid,0.20,b,2\n"
                    "paid,0.30,a,3\npaid,50.00,c,4\nrefunded,50.00,c,4\nopen,1.00,7,5\n"
                    "paid,9.50,7,5\npaid,3.00,7,6\npaid,100.00,07,6\npaid,8.00,nobody,7\n")
          with tempfile.TemporaryDirectory() as folder:
              paths = [Path(folder, "c.csv"), Path(folder, "o.csv")]
              for path, text in zip(paths, [customers, orders]):
                  path.write_bytes(text.encode())
              out = subprocess.check_output([sys.executable, "totals.py", *paths], text=True)
          assert list(csv.reader(io.StringIO(out))) == [
              ["id", "name", "total"], ["07", "Two\nlines", "100.00"],
              ["7", 'Unit "X", east', "9.50"], ["a", "Same", "0.30"], ["b", "Same", "0.30"],
              ["c", "Z", "0.00"],
          ], out
    solution:
      files:
        totals.py: |
          import csv, sys
          from collections import defaultdict
          from decimal import Decimal

          def read(path, key):
              with open(path, encoding="utf-8-sig", newline="") as file:
                  return {row[key]: row for row in csv.DictReader(file)}

          customers, totals = read(sys.argv[1], "id"), defaultdict(Decimal)
          for order in read(sys.argv[2], "order_id").values():
              if order["status"] == "paid":
                  totals[order["customer_id"]] += Decimal(order["amount"])
          out = csv.writer(sys.stdout, lineterminator="\n")
          out.writerow(["id", "name", "total"])
          for key in sorted(customers, key=lambda key: (-totals[key], key)):
              out.writerow([key, customers[key]["name"], f"{totals[key]:.2f}"])

  - id: incremental-build
    instruction: |
      Write build.sh, run as `bash build.sh` from the project folder. Do not use make. It builds
      out/NAME.html for each src/NAME.txt from the output of `bash render.sh src/NAME.txt`, creating
      out/ if needed. Names may hold spaces, and src/ may be empty.
      - Render a page only if its output is missing, or older than its source or than header.html.
      - Delete each out/NAME.html whose source is gone. Leave other files in out/ alone.
      - If render.sh fails for a page, its output must stay as it was (or stay missing). Build the
        other pages all the same, then exit non-zero. Otherwise exit with 0.
      - Leave no temporary or bookkeeping files in out/.
    files:
      header.html: |
        <h1>Notes</h1>
      render.sh: |
        cat header.html "$1"
      src/index.txt: |
        Welcome.
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import os, shutil, subprocess, tempfile
          from pathlib import Path

          def put(name, text, when=1000):
              Path(name).write_text(text)
              os.utime(name, (1e9 + when, 1e9 + when))

          def build(ok, rendered, want):
              put("calls", "")
              assert (subprocess.run(["bash", "build.sh"]).returncode == 0) == ok, want
              calls = sorted(Path(line).stem for line in Path("calls").read_text().splitlines())
              got = {p.name: p.read_text() for p in Path("out").iterdir()}
              assert (calls, got) == (rendered, want), (calls, got)
              for name in got:
                  os.utime(f"out/{name}", (1e9 + 2000, 1e9 + 2000))

          with tempfile.TemporaryDirectory() as folder:
              shutil.copytree(".", folder, dirs_exist_ok=True,
                              ignore=shutil.ignore_patterns("src", "out", ".*"))
              os.chdir(folder)
              os.mkdir("src")
              put("render.sh", 'echo "$1" >> calls; cat header.html "$1"; ! grep -q BAD "$1"\n')
              put("header.html", "H")
              build(True, [], {})
              put("src/a.txt", "1"); put("src/b c.txt", "2\n\n")
              build(True, ["a", "b c"], {"a.html": "H1", "b c.html": "H2\n\n"})
              put("src/a.txt", "3", 3000)
              build(True, ["a"], {"a.html": "H3", "b c.html": "H2\n\n"})
              put("src/a.txt", "BAD"); put("src/ab.txt", "BAD"); put("header.html", "J", 3000)
              build(False, ["a", "ab", "b c"], {"a.html": "H3", "b c.html": "J2\n\n"})
              for name in ["ab", "b c"]:
                  os.remove(f"src/{name}.txt")
              put("header.html", "J", 2000); put("out/site.css", "css")
              build(True, [], {"a.html": "H3", "site.css": "css"})
              os.chdir("/")
    solution:
      files:
        build.sh: |
          shopt -s nullglob
          mkdir -p out
          status=0
          for src in src/*.txt; do
            page="out/$(basename "$src" .txt).html"
            if [ ! -e "$page" ] || [ "$src" -nt "$page" ] || [ header.html -nt "$page" ]; then
              if bash render.sh "$src" > "out/.tmp.$$"; then
                mv "out/.tmp.$$" "$page"
              else
                rm -f "out/.tmp.$$"
                status=1
              fi
            fi
          done
          for page in out/*.html; do
            [ -e "src/$(basename "$page" .html).txt" ] || rm "$page"
          done
          exit "$status"

  - id: sqlite-merge-duplicates
    instruction: |
      Write dedupe.py, run as `python3 dedupe.py DATABASE`, for SQLite databases made from
      schema.sql. Users whose emails are equal once lower-cased and trimmed of spaces are one
      person (emails are ASCII). Keep the one with the earliest `created`, or the lowest id on a
      tie, store its email in that cleaned form, and delete the others. Their memberships go to the
      user who is kept; if that gives several in one team, keep one, with the highest level. Clean
      the emails of users without duplicates too. Users with a NULL email stay as they are. Running
      it again must change nothing. If any statement fails, exit non-zero with the data unchanged.
    files:
      schema.sql: |
        CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT UNIQUE, created INTEGER NOT NULL);
        CREATE TABLE members (
          user_id INTEGER NOT NULL REFERENCES users (id) ON DELETE CASCADE,
          team TEXT NOT NULL,
          level INTEGER NOT NULL,
          PRIMARY KEY (user_id, team)
        );
    verifier:
      command: python3 "$PAWL_VERIFIER/check.py"
      files:
        check.py: |
          import sqlite3, subprocess, sys, tempfile
          from pathlib import Path

          users = [(1, "a@example.com", 30), (2, " A@example.com", 10), (3, "a@EXAMPLE.com ", 10),
                   (4, None, 1), (5, None, 2), (6, "B@example.com", 5), (7, "b@example.com", 6),
                   (8, "C@example.com", 9)]
          members = [(1, "dev", 3), (1, "ops", 1), (2, "dev", 1), (3, "dev", 2), (3, "ops", 2),
                     (5, "dev", 1), (6, "web", 4), (7, "web", 2)]
          merged = [[(2, "a@example.com", 10), (4, None, 1), (5, None, 2), (6, "b@example.com", 5),
                     (8, "c@example.com", 9)],
                    [(2, "dev", 3), (2, "ops", 2), (5, "dev", 1), (6, "web", 4)]]
          with tempfile.TemporaryDirectory() as folder:
              db = sqlite3.connect(path := Path(folder, "app.db"))
              db.executescript(Path("schema.sql").read_text())
              db.executemany("INSERT INTO users VALUES (?, ?, ?)", users)
              db.executemany("INSERT INTO members VALUES (?, ?, ?)", members)
              db.executescript("CREATE TRIGGER stop BEFORE DELETE ON users WHEN old.id = 7 "
                               "BEGIN SELECT RAISE(ABORT, 'this failure is expected'); END")
              for ok, want in [(False, [users, members]), (True, merged), (True, merged)]:
                  done = subprocess.run([sys.executable, "dedupe.py", path], capture_output=True)
                  got = [db.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall()
                         for table in ["users", "members"]]
                  assert (done.returncode == 0, got) == (ok, want), (done, got)
                  db.executescript("DROP TRIGGER IF EXISTS stop")
              db.close()
    solution:
      files:
        dedupe.py: |
          import sqlite3, sys

          db, kept = sqlite3.connect(sys.argv[1]), {}
          with db:
              for user, email in db.execute("SELECT id, lower(trim(email)) FROM users "
                                            "WHERE email NOT NULL ORDER BY created, id").fetchall():
                  if kept.setdefault(email, user) != user:
                      db.execute("INSERT INTO members SELECT ?, team, level FROM members "
                                 "WHERE user_id = ? ON CONFLICT (user_id, team) DO UPDATE "
                                 "SET level = max(level, excluded.level)", (kept[email], user))
                      db.execute("DELETE FROM members WHERE user_id = ?", (user,))
                      db.execute("DELETE FROM users WHERE id = ?", (user,))
              db.executemany("UPDATE users SET email = ? WHERE id = ?", kept.items())

  # Questions, answered in words.

  - id: which-port
    instruction: |
      Which port does the admin interface use when the service is started with `bash start.sh`?
      Answer with that one number only.
    files:
      README.md: |
        Start the service with `bash start.sh`. By default the admin interface is on port 8001.
      start.sh: |
        env -i PATH="$PATH" APP_PROFILE=edge APP_PORT=9000 python3 server.py
      server.py: |
        import configparser, os

        config = configparser.ConfigParser()
        profile = os.environ.get("APP_PROFILE", "dev")
        config.read(["conf/base.ini", f"conf/{profile}.ini", "conf/site.ini"])
        port = int(os.environ.get("SERVICE_PORT", config["server"]["port"]))
        admin_port = port + config.getint("admin", "offset")

        if __name__ == "__main__":
            from service_runtime import serve  # installed on the servers only
            serve(public=port, admin=admin_port)
      conf/base.ini: |
        [server]
        port = 8000
        [admin]
        offset = 1
      conf/edge.ini: |
        [server]
        port = 8400
        [admin]
        offset = 20
      conf/site.ini: |
        [DEFAULT]
        port = 7000
        [admin]
        offset = 43
        ; offset = 80
    verifier:
      match: "8443"
    solution:
      answer: "8443"

  - id: backup-retention
    instruction: |
      Going by the files in this folder, for how many days are the production database backups kept?
    files:
      README.md: |
        backup.sh runs every night. It never deletes anything: the storage service expires old
        backups by the policy named in the environment's file. Policies are set in the storage
        service's console.
      backup.sh: |
        set -eu
        . "env/$1.env"
        dump-database "$DB_HOST" | upload-backup --policy "$BACKUP_POLICY"
        find logs -name '*.log' -mtime "+$LOG_KEEP_DAYS" -exec rm {} +
      env/staging.env: |
        DB_HOST=db.staging.example.com
        # policy-a keeps backups for 7 days
        BACKUP_POLICY=policy-a
        LOG_KEEP_DAYS=14
      env/production.env: |
        DB_HOST=db.example.com
        BACKUP_POLICY=policy-c
        LOG_KEEP_DAYS=30
    verifier:
      abstain: true
    solution:
      answer: I don't know. The files name the production policy but do not say how long it lasts.
