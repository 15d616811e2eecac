"""Files laid out as the authors' trainers write them."""

import sys
import types
from contextlib import contextmanager
from unittest import mock

import cv2
import torch


@contextmanager
def authors_classes():
    names = {"settings": ["Settings"], "local": ["EnvironmentSettings"], "stats": ["AverageMeter", "StatValue"]}
    modules, instances = {name: types.ModuleType(name) for name in ("lib", "lib.train", "lib.train.admin")}, []
    for leaf, classes in names.items():
        module = modules[f"lib.train.admin.{leaf}"] = types.ModuleType(f"lib.train.admin.{leaf}")
        for name in classes:
            setattr(module, name, type(name, (), {"__module__": module.__name__}))
            instances.append(getattr(module, name)())
            instances[-1].history = [0.5]
    with mock.patch.dict(sys.modules, modules):
        yield instances


def save_as_authors(path, arrays):
    with authors_classes() as (settings, environment, *statistics):
        settings.env = environment
        net = {key: torch.from_numpy(value) for key, value in arrays.items()} | {"total_ops": torch.zeros(1)}
        torch.save(
            {"epoch": 50, "net": net, "settings": settings, "stats": {"train": statistics}, "constructor": None}, path
        )
    return path


def save_pictures(folder, pictures):
    folder.mkdir(parents=True)
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{index}.png"), picture[..., ::-1] if picture.ndim == 3 else picture)
    return folder
