"""Writes api.md from the docstrings: `python docs/build_api.py`."""

import inspect
from pathlib import Path

import fastmanifold as fm

INTRODUCTION = """# API

Written by `docs/build_api.py` from the docstrings. Every estimator also has scikit-learn's
`fit_transform`, `get_params`, `set_params`, `set_output` and `get_feature_names_out`.
"""


def signature(thing):
    if inspect.isclass(thing) and not hasattr(thing, "fit"):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def entry(level, name, thing):
    if inspect.ismodule(thing):
        return f"## `{name}`\n\n{inspect.getdoc(thing)}\n"
    text = f"{name}{signature(thing)}\n\n{inspect.getdoc(thing)}"
    return f"{'#' * level} `{name}`\n\n```text\n{text}\n```\n"


def members(thing):
    if inspect.ismodule(thing):
        return [(name, getattr(thing, name)) for name in thing.__all__]
    methods = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
    return [
        (name, method)
        for name, method in methods
        if method.__module__.startswith("fastmanifold")
        and name[0] != "_"
        and name != "fit_transform"
    ]


def render():
    entries = [INTRODUCTION]
    for name, thing in members(fm):
        entries.append(entry(2, f"fm.{name}", thing))
        owner = f"fm.{name}" if inspect.ismodule(thing) else name
        entries += [entry(3, f"{owner}.{inner}", member) for inner, member in members(thing)]
    return "\n".join(entries)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
