"""Tells two models of one file name apart."""

from pathlib import Path


def differing_folders(model_a: str, model_b: str) -> tuple[str, str] | None:
    """The nearest folders in which two paths differ, or None if they lie in one folder."""
    parents = (reversed(Path(model).expanduser().absolute().parent.resolve().parts) for model in (model_a, model_b))
    return next(((a, b) for a, b in zip(*parents, strict=False) if a != b), None)


def distinct_titles(model_a: str, model_b: str, title: str) -> tuple[str, str]:
    """`old/model.onnx` and `new/model.onnx` for two nets that are both called `title`."""
    name_a, name_b = Path(model_a).name, Path(model_b).name
    if name_a != name_b:
        return name_a, name_b
    if folders := differing_folders(model_a, model_b):
        return str(Path(folders[0], name_a)), str(Path(folders[1], name_b))
    return title, title
