import importlib
import pickle

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.moved import MOVED


@pytest.mark.parametrize("former", [name for name in MOVED if name != "agent"])
def test_a_former_name_gives_the_very_same_module(former):
    found = importlib.import_module(f"shepherd_ls.runtime.{former}")
    assert found is importlib.import_module(f"shepherd_ls.runtime.{MOVED[former]}")


def test_a_pickle_finds_a_class_by_the_module_that_it_had():
    assert pickle.loads(b"cshepherd_ls.runtime.agent.scripted\nScripted\n.") is sp.Scripted


def test_a_module_that_never_was_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("shepherd_ls.runtime.agent.anthropic")
