"""mini-swe-agent on one task, with a config that it ships, in its own bubblewrap environment."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.extra.bubblewrap import (
    BubblewrapEnvironment,
    BubblewrapEnvironmentConfig,
)
from minisweagent.models.litellm_model import LitellmModel
from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel


def main(job: dict[str, Any]) -> None:
    config = yaml.safe_load((package_dir / "config" / job["config"]).read_text())
    config["model"].setdefault("model_kwargs", {}).update(
        api_base=job["url"], api_key="none", max_tokens=job["max_output"], timeout=job["patience"]
    )
    model = LitellmTextbasedModel if "textbased" in job["config"] else LitellmModel
    agent = DefaultAgent(
        model(
            model_name=f"openai/{job['model']}", cost_tracking="ignore_errors", **config["model"]
        ),
        BubblewrapEnvironment(
            cwd=job["folder"],
            env=config["environment"]["env"],
            wrapper_args=[*BubblewrapEnvironmentConfig().wrapper_args, "--unshare-net"],
        ),
        system_template=config["agent"]["system_template"],
        instance_template=config["agent"]["instance_template"],
        step_limit=job["steps"],
        output_path=Path(job["transcript"]),
    )
    ending = agent.run(job["task"])
    said = [one.get("content") for one in agent.messages if one["role"] == "assistant"]
    answer = ending.get("submission") or next(filter(None, reversed(said)), "")
    print(json.dumps({"claimed": ending["exit_status"] == "Submitted", "answer": answer}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
