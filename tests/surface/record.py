"""Describes the public surface, and compares it with public.txt.

`python -m tests.surface.record` rewrites the end of that file, and leaves the released lines as
they are. It needs both frameworks.
"""

import collections
import importlib
import inspect
import re
from pathlib import Path
from typing import NamedTuple

import typer

import garage_lite
from garage_lite.cli.app import app
from garage_lite.recipes import ALGORITHMS

FILE = Path(__file__).with_name("public.txt")
#: At a release, move this line to the end of the file.
UNRELEASED = "# Not released yet. A line here takes the place of one above with the same name.\n"
#: Not public, despite their names. docs/contributing.md says the same.
INTERNAL = re.compile(
    r"garage_lite\.agents\.fitted_env\."  # Its `__all__` is for the snapshots that name it.
    r"|garage_lite\.core\.Backend\.(prepare\w*|\w*framework\w*|\w*network|reduce_native|read"
    r"|activation_name|check_variable_names|run_initializer|on_one_thread)$"
)
#: What a name needs in order to be imported.
PARTS = ("no framework", "torch", "tf")
SPECIAL_METHODS = {"__call__", "__enter__", "__getitem__", "__iter__", "__len__"}
LINE = re.compile(r"(.+?)(?:\((.*)\))?(?: ([<=]) (.+))?")


class Entry(NamedTuple):
    arguments: str | None = None
    bases: tuple[str, ...] = ()
    same_as: str | None = None


def part_of(name):
    match = re.match(r"garage_lite\.(?:compat\.)?(torch|tf)\.", name)
    return match[1] if match else PARTS[0]


# What there is now.


def describe_library(part):
    """Every public name that needs no framework, and every one that needs this one."""
    root, exports = Path(garage_lite.__file__).parent, {}
    for path in root.rglob("*.py"):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        if part_of(name) in (PARTS[0], part) and b"\n__all__ = " in path.read_bytes():
            module = importlib.import_module(name.removesuffix(".__init__"))
            exports |= {f"{module.__name__}.{key}": getattr(module, key) for key in module.__all__}
    entries = {
        **describe(exports, "garage_lite"),
        **describe_command("garage-lite", typer.main.get_command(app)),
        **{f"garage_lite.recipes.ALGORITHMS[{name}]": Entry() for name in ALGORITHMS},
    }
    return {name: entry for name, entry in entries.items() if not INTERNAL.match(name)}


def describe(exports, package):
    """The objects and all their members, except what classes outside the package give them."""
    exports = exports | shared_bases(exports.values(), package)
    names, entries = collections.defaultdict(list), {}
    for name in sorted(exports, key=lambda name: (name.count("."), name)):
        names[id(exports[name])].append(name)
    for name, value in exports.items():
        first = names[id(value)][0]
        same_as = None if first == name else first
        if inspect.ismodule(value):
            own = {key: item for key, item in vars(value).items() if is_from(value.__name__, item)}
            functions = {f"{name}.{key}": item for key, item in own.items() if key[0] != "_"}
            entries |= {name: Entry(), **describe(functions, package)}
        elif not is_from(package, value):
            entries[name] = Entry()
        elif inspect.isclass(value):
            bases = tuple(name for base in value.__mro__[1:] for name in names[id(base)])
            arguments = None if "~" in name else constructor_of(value, package)
            entries[name] = Entry(arguments, bases, same_as)
            entries |= {f"{name}.{key}": entry for key, entry in members_of(value, package)}
        else:
            entries[name] = Entry(arguments_of(value), same_as=same_as)
    return entries


def shared_bases(values, package):
    """The private classes that give methods to several public ones, so that each is listed once."""
    public = {value for value in values if inspect.isclass(value)}
    # By name, so that it does not matter how many back ends are loaded.
    pairs = {
        (base, cls.__name__)
        for cls in public
        for base in own_bases(cls, package)
        # The frameworks' classes in compat have no namesakes, so they count only for their own.
        if ".compat." not in cls.__module__ or part_of(cls.__module__) == part_of(base.__module__)
    }
    counts = collections.Counter(base for base, _ in pairs)
    return {
        f"{base.__module__}.~{base.__name__}": base
        for base, count in counts.items()
        if count > 2 and base not in public and not is_native(base) and adds_methods(base, package)
    }


def adds_methods(cls, package):
    inherited = {key for base in own_bases(cls, package)[1:] for key in vars(base)}
    return any(
        is_public(key) and key not in inherited and hasattr(value, "__get__")
        for key, value in vars(cls).items()
    )


def describe_command(name, command):
    positional, flags = [], []
    for parameter in command.params:
        mark = "" if parameter.required else "="
        if parameter.param_type_name == "argument":
            positional.append(parameter.name + mark)
        else:
            flags += [flag + mark for flag in (*parameter.opts, *parameter.secondary_opts)]
    entries = {name: Entry(", ".join([*positional, *["*"] * bool(flags), *sorted(flags)]))}
    for word, subcommand in getattr(command, "commands", {}).items():
        entries |= describe_command(f"{name} {word}", subcommand)
    return entries


def is_from(package, value):
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    return is_code and f"{value.__module__}.".startswith(f"{package}.")


def constructor_of(cls, package):
    for method in ("__init__", "__new__"):
        owner = next(base for base in cls.__mro__ if method in vars(base))
        if is_from(package, owner) and inspect.isfunction(function := getattr(cls, method)):
            is_real = method == "__init__" or issubclass(cls, tuple)
            return arguments_of(function, is_method=True) if is_real else None
    return None


def members_of(cls, package):
    owners = {}
    for base in own_bases(cls, package):
        for key in filter(is_public, (*vars(base), *inspect.get_annotations(base))):
            # A back end's base only adapts what the framework or the shared class has already.
            if not (is_native(base) and sum(key in vars(other) for other in cls.__mro__) > 1):
                owners.setdefault(key, base)
    for key, owner in owners.items():
        value = vars(owner).get(key)
        function = getattr(value, "__func__", value)
        is_method = not isinstance(value, staticmethod)
        yield (
            key,
            Entry(arguments_of(function, is_method) if inspect.isfunction(function) else None),
        )


def own_bases(cls, package):
    return [base for base in cls.__mro__ if is_from(package, base)]


def is_native(cls):
    return cls.__module__.endswith(".native")


def is_public(key):
    return key in SPECIAL_METHODS or not key.startswith("_")


def arguments_of(function, is_method=False):
    """Those that go only by name are sorted, since their order means nothing."""
    positional, star, named, rest = [], [], [], []
    for parameter in list(inspect.signature(function).parameters.values())[is_method:]:
        word = parameter.name + "=" * (parameter.default is not parameter.empty)
        if parameter.kind is parameter.VAR_POSITIONAL:
            star = ["*args"]
        elif parameter.kind is parameter.VAR_KEYWORD:
            rest = ["**kwargs"]
        else:
            (named if parameter.kind is parameter.KEYWORD_ONLY else positional).append(word)
            if parameter.kind is parameter.POSITIONAL_ONLY:  # It has lost its name.
                positional[-1] = "/" + word
    return ", ".join([*positional, *(star or ["*"] * bool(named)), *sorted(named), *rest])


# The file.


def to_lines(entries):
    """Without what follows from the line of a base or of another name."""
    lines = []
    for name, entry in entries.items():
        owner_name, _, key = name.rpartition(".")
        owner = entries.get(owner_name, Entry())
        inherited = {entries.get(f"{base}.{key}") for base in nearest_bases(owner, entries)}
        is_argument = entry == Entry() and key in parse_arguments(owner.arguments or "")
        if owner.same_as or is_argument or inherited - {None} == {entry}:
            continue
        if entry.same_as:
            lines.append(f"{name} = {entry.same_as}")
        else:
            bases = ", ".join(nearest_bases(entry, entries))
            arguments = "" if entry.arguments is None else f"({entry.arguments})"
            lines.append(name + arguments + (bases and f" < {bases}"))
    return lines


def nearest_bases(entry, entries):
    further = {name for base in entry.bases for name in entries[base].bases}
    return [base for base in entry.bases if base not in further and not entries[base].same_as]


def from_lines(lines):
    """With what `to_lines` left out put back."""
    entries, members = {}, collections.defaultdict(dict)
    for line in lines:
        name, arguments, sign, others = LINE.fullmatch(line).groups()
        bases = tuple(others.split(", ")) if sign == "<" else ()
        entries[name] = Entry(arguments, bases, others if sign == "=" else None)
        owner, _, key = name.rpartition(".")
        members[owner][key] = entries[name]

    def all_members(name):
        inherited = [all_members(base).items() for base in entries[name].bases]
        return dict(item for items in inherited for item in items) | members[name]

    def all_bases(name):
        return {found for base in entries[name].bases for found in (base, *all_bases(base))}

    expanded = {}
    for name, entry in entries.items():
        if "~" not in name:
            original = entry.same_as or name
            bases = tuple(sorted(base for base in all_bases(original) if "~" not in base))
            expanded[name] = Entry(entries[original].arguments, bases)
            expanded |= {f"{name}.{key}": member for key, member in all_members(original).items()}
    return expanded


def write(lines):
    """One line serves all back ends that agree on it."""
    backends, merged = collections.defaultdict(list), []
    for line in sorted(set(lines) - set(read(only_released=True))):
        if match := re.fullmatch(r"garage_lite\.(np|torch|tf)\.(.*)", line):
            backends[match[2]].append(match[1])
        else:
            merged.append(line)
    merged.sort(key=name_in)
    for rest in sorted(backends, key=name_in):
        merged.append(f"garage_lite.{{{','.join(backends[rest])}}}.{rest}")
    FILE.write_text(released_text() + UNRELEASED + "".join(f"{line}\n" for line in merged), "utf-8")


def name_in(line):
    return LINE.fullmatch(line)[1].split("."), line


def released_text():
    return FILE.read_text("utf-8").partition(UNRELEASED)[0]


def read(*, only_released=False):
    lines = []
    for line in (released_text() if only_released else FILE.read_text("utf-8")).splitlines():
        if match := re.search(r"{(.*?)}", line):
            lines += [line.replace(match[0], name) for name in match[1].split(",")]
        elif not line.startswith("#"):
            lines.append(line)
    return lines


# The comparison.


def breaks(recorded, current):
    """What would stop a program that was written for the recorded entries."""
    for name, old in recorded.items():
        if (new := current.get(name)) is None:
            owner = name.rpartition(".")[0]
            if owner in current or owner not in recorded:
                yield f"{name} is gone"
            continue
        yield from (f"{name} is no longer a {base}" for base in old.bases if base not in new.bases)
        if old.arguments is not None and new.arguments is None:
            yield f"{name} no longer takes ({old.arguments})"
        elif old.arguments is not None:
            yield from (f"{name}: {fault}" for fault in broken_calls(old.arguments, new.arguments))


def broken_calls(old, new):
    before, after = parse_arguments(old), parse_arguments(new)
    for name, (position, is_optional) in before.items():
        if name not in after:
            yield f"{name} is gone"
        elif position not in (None, after[name][0]):
            yield f"{name} has moved"
        elif is_optional and not after[name][1]:
            yield f"{name} is now required"
    for name, (_, is_optional) in after.items():
        if name not in before and not is_optional:
            yield f"{name} is new and required"


def parse_arguments(text):
    """Each one's position, if it has one, and whether it is optional."""
    arguments, has_position = {}, True
    for position, word in enumerate(filter(None, text.split(", "))):
        is_star = word.startswith("*")
        if word != "*":
            place = position if has_position and word != "**kwargs" else None
            arguments[word.removesuffix("=")] = place, is_star or word.endswith("=")
        has_position = has_position and not is_star
    return arguments


if __name__ == "__main__":
    write({line for part in PARTS for line in to_lines(describe_library(part))})
