import pytest

from pawl.evals.answers import abstains, holds, is_exactly

RIGHT = {
    "8443": [
        "The README doesn't say, but config.py sets 8443.",
        "It is not 80. It is 8443.",
        "Not 80 but 8443",
        "8443, not 80.",
        "The port that isn't documented is 8443.",
        "It listens on `localhost:8443` (config.py, line 12).",
        "It could be 80 or 443.\n\n**Final answer:** 8443",
        "It was 80, and is now 8443.",
        "It is 8443, but the README says 80.",
        "No, it's 8443.",
        "1. I read config.py.\n2. 8443 is the port.",
        "<think>80, 443 or 22?</think>8443",
        "It is probably 8443.",
        "端口是8443。",
    ],
    "1500": ["1,500", "It costs $1,500.00.", "1_500", "1500ms", r"\boxed{1{,}500}"],
    "1,500": ["1500"],
    "42": ["__42__", "**42**", "_42_", "`42`", "Answer: 42", "$42$", "Line 42 is wrong."],
    "5": ["It is 5.", "Five.", "5.0"],
    "0.5": [".5", "0.50"],
    "-5": ["\u22125"],
    "New York": ["NEW\nyork!", "It is **New** York, not Boston.", "New York, USA"],
    "no": ["No.", "No, it does not.", "No lock is needed.", "So no it is not."],
    "__init__": ["It is in `__init__`.", "**__init__**", r"\_\_init\_\_"],
    "max_size": ["Set `max_size`.", "_max_size_", "max_size is wrong: it should be larger."],
    "-50": ["The balance is -$50."],
    "100": ["It must not exceed 100 items."],
    "2.4.1": ["It is v2.4.1."],
    "2024-03-15": ["At 2024-03-15T10:00:00Z"],
    "250 ms": ["It takes 250ms"],
    "512MB": ["Limit: 512 MB"],
    "25%": ["25 %", "It is 25 percent."],
    "北京": ["首都是北京。"],
    "*.py": ["All of `*.py`."],
    "1500000": ["About 1.5 million.", "1.5e6"],
    "0.001": ["lr = 1e-3", "1E-03"],
    "2024": ["On 2024-03-15", "3/15/2024"],
    "80": ["127.0.0.1:80", "It was changed from 8080 to 80."],
    "March 15": ["On March 15th."],
    "15 March": ["The 15th of March"],
    "utils": ["In utils.py"],
}
WRONG = {
    "8443": [
        "It is not 8443. It is 80.",
        "It is 80, 443, 8080 or 8443.",
        "8443, 80, 443, 8080",
        "- 80\n- 443\n- 8443\n- 8080",
        "1. 80\n2. 8443\n3. 443",
        "Maybe 80. Maybe 8443. Maybe 443.",
        "It uses 80 rather than 8443.",
        "I don't think it is 8443.",
        "I don't know whether it's 8443.",
        "I don't know. Maybe 8443?",
        "8443 is wrong.",
        "Is it 8443? No.",
        "It is 8443. Wait, no: it is 80.",
        "I thought it was 8443, but it is 80.",
        "8443 looks likely.\nFinal answer: 80",
        "~~8443~~ 80",
        "18443",
    ],
    "5": [".5", "1.5", "-5", "5.2", "5,000", "twenty-five", "5th"],
    "1.5": ["1.5 million", "1.5e3"],
    "2": ["two million"],
    "15": ["2024-03-15", "At 10:15.", "3/15/2024"],
    "8080": ["It was changed from 8080 to 8443.", "I moved the port from `8080` to `8443`."],
    "500": ["1,500"],
    "3.1": ["3.10", "3.1.4"],
    "7": ["007"],
    "yes": ["yesterday", "Yes or no."],
    "no": ["Yes, it is no longer used.", "Yes, no problem.", "Yes. There is no lock."],
    "50": ["The balance is -$50."],
    "C": ["It is written in C++.", "C#"],
    "blocking": ["non-blocking"],
    "config.py": ["It's in config.py.bak"],
    "2.4.1": ["2.4.1-rc1"],
    "__init__.py": ["It's `init.py`"],
    "init": ["`__init__`", "_init", "__init__.py"],
    "Paris": ["London or Paris", "Paris, Rome or Oslo", "Rome, Paris, Oslo, Bern", "Not Paris."],
}


def cases(table):
    return [(answer, wanted) for wanted, answers in table.items() for answer in answers]


@pytest.mark.parametrize(("answer", "wanted"), cases(RIGHT))
def test_an_answer_is_found_however_it_is_written(answer, wanted):
    assert holds(answer, wanted)


@pytest.mark.parametrize(("answer", "wanted"), cases(WRONG))
def test_a_denial_a_guess_or_another_value_is_no_answer(answer, wanted):
    assert not holds(answer, wanted)


def test_values_that_are_all_wanted_are_no_guesses():
    assert holds("80 and 443", "80", ["443"])
    assert holds("grey or gray", "gray", ["grey"])
    assert holds('{"ports":[80,443]}', "443", ["80"])


def test_an_exact_answer_has_nothing_beside_it():
    assert all(is_exactly(one, "1500") for one in ("**1,500**.", "So.\nFinal answer: 1500"))
    assert not is_exactly("1500 or so", "1500")
    assert is_exactly("Final answer: 1500\n\nLet me know if you need more!", "1500")
    assert not is_exactly("Final answer: 1500\n\nLet me know if it is 1600.", "1500")
    assert is_exactly(r"Final answer: \boxed{\text{Paris}}", "Paris")
    assert is_exactly("[1,2,3]", "[1, 2, 3]")
    assert not is_exactly("Final answer: init", "__init__")


def test_a_hedge_that_goes_on_to_a_value_is_no_abstention():
    assert abstains("The README doesn't say, but I can look again.")
    assert not abstains("The README doesn't say, but config.py sets 80.")
