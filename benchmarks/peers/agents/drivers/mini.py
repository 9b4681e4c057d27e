"""mini-swe-agent's default agent, with the prompts and templates of its `mini.yaml`."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel


def main(job: dict[str, Any]) -> None:
    config = yaml.safe_load((package_dir / "config" / "mini.yaml").read_text())
    # The retries are the OpenAI client's, which heeds Retry-After. mini's own come after them.
    config["model"]["model_kwargs"] |= {"api_base": job["url"], "max_retries": job["retries"]}
    agent = DefaultAgent(
        LitellmModel(
            model_name="openai/scripted", cost_tracking="ignore_errors", **config["model"]
        ),
        LocalEnvironment(
            env=config["environment"]["env"] | {"OPENAI_API_KEY": ""}, timeout=job["timeout"]
        ),
        system_template=config["agent"]["system_template"],
        instance_template=config["agent"]["instance_template"],
        step_limit=job["max_steps"],
        output_path=Path.home() / "trajectory.json" if job["store"] else None,
    )
    sys.exit(agent.run(job["task"])["exit_status"] != "Submitted")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
