"""Prints a snapshot of the public API, which tests/test_released_api.py holds later code to.

At a release, run this on the released package:

    python scripts/public_api.py > tests/fixtures/released-api.json

The snapshot maps each name to its kind, followed by its parameters or by other facts about it.
Members that a base class from another package defines, such as LangChain's hooks, are left out
even where we override them, because they vary with that package's version.
"""

import argparse
import inspect
import json
from contextlib import suppress
from importlib import import_module
from typing import Generic
from unittest.mock import patch

from _pytest.fixtures import getfixturemarker

MODULES = ("deerflow_core", "deerflow_core.compat", "deerflow_core.testing")
# The special methods that a caller uses through syntax, such as `with` or `len()`.
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
CALLABLE_KINDS = ("function", "async function", "class or static method")


def snapshot(*, with_inherited=False):
    """The API of the package that is importable now.

    Args:
        with_inherited: Also list the members that come from other packages' base classes. Code
            under test is described this way, so that it may leave a method to LangChain.
    """
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(import_module, MODULES)
        for name in module.__all__
    }
    api = {}
    for name, value in exported.items():
        if not is_ours(value):
            api[name] = ["re-export"]
        elif not inspect.isclass(value):
            api[name] = describe_function(value)
        elif hasattr(value, "__required_keys__"):
            api |= describe_typed_dict(name, value)
        else:
            api |= describe_class(name, value, exported.values(), with_inherited)
    for name, value in vars(import_module("deerflow_core._pytest_plugin")).items():
        if getfixturemarker(value):
            api[f"pytest {name}"] = ["fixture"]
    # The command fills in only the subcommand that its arguments name.
    for command in subcommands(parser_for([])):
        api |= describe_command("deerflow-core", parser_for([command]))
    return dict(sorted(api.items()))


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("deerflow_core")


def spell_default(value):
    """A literal as it is written, and any other value as `...`, since its repr may vary."""
    if isinstance(value, frozenset | set):
        value = sorted(value)
    with suppress(TypeError):
        json.dumps(value)
        return repr(value)
    return "..."


def describe_function(function, *, kind=None, skip_first=False):
    """Its kind, then its parameters as in a `def`, with the markers `/` and `*`."""
    declared = list(inspect.signature(function).parameters.values())[skip_first:]
    parameters = [each for each in declared if not each.name.startswith("_")]
    words = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        has_default = parameter.default is not parameter.empty
        default = f"={spell_default(parameter.default)}" if has_default else ""
        words.append(stars + parameter.name + default)
    if positional_only := sum(each.kind is each.POSITIONAL_ONLY for each in parameters):
        words.insert(positional_only, "/")
    is_async = inspect.iscoroutinefunction(function)
    return [kind or ("async function" if is_async else "function"), *words]


def describe_typed_dict(name, cls):
    keys = {
        f"{name}[{key}]": ["key", "required" if key in cls.__required_keys__ else "optional"]
        for key in cls.__annotations__
    }
    return {name: ["TypedDict"], **keys}


def describe_class(name, cls, exported, with_inherited):
    ours = [base for base in cls.__mro__ if is_ours(base)]
    direct_bases = {base for each in ours for base in each.__bases__}
    bases = [
        base.__name__
        for base in cls.__mro__[1:]
        if (base in exported if is_ours(base) else with_inherited or base in direct_bases)
        and base not in (object, Generic)
    ]
    api = {name: ["class", *bases]}
    if any(vars(base).get("__init__") for base in ours):
        api[f"{name}()"] = describe_function(cls.__init__, skip_first=True)
    elif cls.__text_signature__:  # A native class that has a constructor.
        api[f"{name}()"] = describe_function(cls)

    foreign = [base for base in cls.__mro__ if not is_ours(base)]
    left_out = set() if with_inherited else set().union(*map(member_names, foreign))
    for base in cls.__mro__ if with_inherited else ours:
        for member in member_names(base):
            if member in PROTOCOLS:
                api[f"{name}.{member}"] = ["special method"]
            elif not member.startswith("_") and member not in left_out:
                api[f"{name}.{member}"] = describe_member(cls, member)
    return api


def member_names(cls):
    """What a class itself defines. Annotations name the fields of dataclasses and models."""
    return {*vars(cls), *inspect.get_annotations(cls)}


def describe_member(cls, name):
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, classmethod | staticmethod):
        return describe_function(getattr(cls, name), kind="class or static method")
    # A property, a field and a constant are all read in the same way.
    if not (callable(member) and inspect.isroutine(member)):
        return ["attribute"]
    try:
        return describe_function(member, skip_first=True)
    except ValueError:  # Some methods of built-in base classes have no signature.
        return ["function", "*args", "**kwargs"]


def parser_for(arguments):
    """The parser that the command builds for `arguments`. No subcommand is run."""
    main = import_module("deerflow_core._cli").main
    parser_class = argparse.ArgumentParser
    with (
        patch.object(parser_class, "parse_args", autospec=True, side_effect=SystemExit) as parse,
        suppress(SystemExit),
    ):
        main(arguments)
    return parse.call_args.args[0]


def subcommands(parser):
    return next((each.choices for each in parser._actions if each.nargs == argparse.PARSER), {})


def describe_command(name, parser):
    api = {name: ["command"]}
    position = 0
    for action in parser._actions:
        if action.nargs == argparse.PARSER or action.dest == "help":
            continue
        # argparse calls a positional with `nargs="*"` required before Python 3.12.
        facts = ["required" if action.required and action.nargs != "*" else "optional"]
        if action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction):
            facts.append("repeatable")
        if action.nargs != 0 and action.default is not None:
            facts.append(f"default={spell_default(action.default)}")
        facts += [f"choice={choice}" for choice in action.choices or ()]
        for flag in action.option_strings:
            api[f"{name} {flag}"] = ["switch" if action.nargs == 0 else "option", *facts]
        if not action.option_strings:
            position += 1
            api[f"{name} <{position}>"] = ["argument", *facts]
    for command, subparser in subcommands(parser).items():
        api |= describe_command(f"{name} {command}", subparser)
    return api


def breaking_changes(released, current):
    """A sentence for each way in which code written for `released` would fail on `current`."""
    problems = []
    for name, (kind, *before) in released.items():
        if name not in current:
            problems.append(f"{name} is gone")
            continue
        new_kind, *after = current[name]
        if kind == "re-export":
            continue
        if kind != new_kind:
            problems.append(f"{name} changed from {kind} to {new_kind}")
        elif kind in CALLABLE_KINDS:
            problems += [f"{name}: {problem}" for problem in parameter_changes(before, after)]
        else:
            lost = [fact for fact in before if fact not in after and fact != "required"]
            problems += [f"{name} has lost {fact}" for fact in lost]
    for name, (_, *facts) in current.items():
        # The owner of a key is its TypedDict, and that of an option is its command.
        owner = name.partition("[")[0] if "[" in name else name.rpartition(" ")[0]
        if name not in released and owner in released and facts[:1] == ["required"]:
            problems.append(f"{name} is new and required")
    return problems


def parameter_changes(before, after):
    old, new = parse_parameters(before), parse_parameters(after)
    for key, (name, position, default) in old.items():
        # A positional-only parameter may be renamed, so it is looked up by its position.
        found = new.get(key) if isinstance(key, str) else at_position(new, position)
        if found is None:
            yield f"{name} is gone"
        elif position is not None and position != found[1]:
            yield f"{name} has moved"
        elif default is not None and default != found[2]:
            yield f"the default of {name} is no longer {default}"
    for key, (name, position, default) in new.items():
        is_known = key in old or (position is not None and at_position(old, position))
        if not is_known and default is None and not name.startswith("*"):
            yield f"{name} is new and required"


def at_position(parameters, position):
    return next((each for each in parameters.values() if each[1] == position), None)


def parse_parameters(words):
    """Each parameter's name, position and default, keyed by what a caller must know of it.

    That is its name, or its position if it is positional-only, or else just `*` or `**`.
    """
    positional_only = words.index("/") if "/" in words else 0
    parameters, is_positional = {}, True
    for position, word in enumerate(word for word in words if word != "/"):
        name, _, default = word.partition("=")
        stars = "*" * name.count("*")
        is_positional = is_positional and not stars
        if word != "*":
            key = position if position < positional_only else stars or name
            parameters[key] = (name, position if is_positional else None, default or None)
    return parameters


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in snapshot().items())
    print("{\n" + ",\n".join(lines) + "\n}")
