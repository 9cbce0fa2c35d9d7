"""Removes each name in the table of hooks in turn, in a fork, and prints what the hook then reports.

pytest runs this file, so that its own objects are real.
"""

import importlib.util
import inspect
import json
import multiprocessing
import os
import sys

import pytest
from _vitest_nccl import events, hooks
from _vitest_nccl.probe import children


def remove(name, objects):
    root, _, path = name.partition(":")
    path, _, parameter = path.rstrip(")").partition("(")
    owner = objects[root[1:-1]] if root.startswith("<") else sys.modules[root]
    *parents, last = path.split(".")
    for attribute in parents:
        owner = getattr(owner, attribute)
    if parameter:
        function = getattr(owner, last)
        signature = inspect.signature(function)
        others = [each for each in signature.parameters.values() if each.name != parameter]
        function.__signature__ = signature.replace(parameters=others)
        return
    if not hasattr(owner, last):
        raise AttributeError(name)
    for holder in (owner, *getattr(owner, "__mro__", type(owner).__mro__)):
        if last in getattr(holder, "__dict__", ()):
            delattr(holder, last)
    if hasattr(owner, last):
        # A namespace makes it again when it is asked for.
        type(owner).__getattr__ = lambda *_: None.missing


def report_without(hook, need, objects):
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            events.record = lambda event: os.write(writing, json.dumps(event).encode())
            for name in need.split("|") if need else []:
                try:
                    remove(name, objects)
                except AttributeError:
                    pass
            hook.check(**objects)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        return json.loads(pipe.read() or "null")


@pytest.fixture(scope="session")
def fixture_request(request):
    return request


def test_each_name(request, fixture_request):
    table = list(hooks.TABLE.values())
    if not importlib.util.find_spec("pytest_rerunfailures"):
        table.remove(hooks.RERUNS)
        table.remove(hooks.RERUN_FILTERS)
    for hook in table:
        for need in hook.needs:
            if not need.startswith("<"):
                importlib.import_module(need.partition(":")[0])
    harness = sys.modules[hooks.HARNESS]
    case = harness.MultiProcessTestCase("countTestCases")
    case.setUp()
    continuous = children.find_continuous_class(harness)
    objects = {
        "process": multiprocessing.Process(),
        "request": fixture_request,
        "session": request.session,
        "item": request.node,
        "config": request.config,
        "case": case,
        "writer": request.config.get_terminal_writer(),
        "plugin": request.config.pluginmanager.get_plugin("logging-plugin"),
    }
    found = []
    for hook in table:
        own = objects
        if hook is hooks.CONTINUOUS_TESTS:
            if hasattr(continuous, "run_rank"):
                continue
            own = {"case": continuous}
        for need in (None, *hook.needs):
            found.append(
                {"hook": hook.name, "need": need, "report": report_without(hook, need, own)}
            )
    with open("found.json", "w") as file:
        json.dump(found, file)
