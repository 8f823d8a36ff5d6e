"""Runs each page's examples in order, with the model that they name already downloaded."""

import re

from conftest import ROOT


def run_page(name, model):
    text = (ROOT / name).read_text().replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(model))
    names = {"__name__": "example"}
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(compile(example, name, "exec"), names)
    return names


def test_python_page(smol, capsys):
    names = run_page("docs/python.md", smol)
    assert "Paris" in capsys.readouterr().out and names["call"].name == "weather"


def test_readme(smol, capsys):
    run_page("README.md", smol)
    assert capsys.readouterr().out.strip()


def test_ray_page(smol, port):
    assert run_page("docs/ray.md", smol)["row"]["logprob"] < 0
