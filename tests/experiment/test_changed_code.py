"""Resuming after the user's code, or the Python, has changed."""

import importlib
import os
import pickle
import subprocess
import sys
import types
import warnings

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from garage_lite.core import GarageLiteError, StorageError, bytecode, pickling
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, load_policy, save_policy
from tests.experiment.helpers import ROOT, Drifter, resume, rows, train_built_in

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ENV = """
import gymnasium, numpy as np

class Payer:
    def pay(self):
        return 1.0

class Env(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(2)
        self.bonus, self.payer = 0.0, Payer()

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        return np.zeros(1, "f"), self.payer.pay() + self.bonus, True, False, {}

def make():
    return Env()
"""
MAIN = """
import sys, garage_lite
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from tests.experiment.helpers import Drifter

source = make
if sys.argv[1] == "resume":
    garage_lite.resume("run", steps=8, console=False)
else:
    runner = LocalRunner("run", console=False)
    runner.setup(Drifter(GymEnv(source).spec), source, sampler=sys.argv[2], n_envs=1)
    if sys.argv[1] == "train":
        runner.train(1, 4)
    else:
        runner.restore("run")
        runner.resume(2)
"""
SCRIPT = ENV + MAIN
SCALED = """
class Scaled(gymnasium.Wrapper):
    def __init__(self, env, func):
        super().__init__(env)
        self.func = func

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, self.func(reward), *rest
"""
LAMBDA = ENV + SCALED + MAIN.replace("= make", "= lambda: Scaled(Env(), lambda r: r * 2)")
#: Stores as another Python would, so that the tests need no second one.
OTHER_PYTHON = "from garage_lite.core import bytecode; bytecode.PYTHON = '3.4'\n"
#: Stores as version 0.1 did, with cloudpickle alone.
OLD_VERSION = """
import cloudpickle
from garage_lite.core import pickling
pickling.CodePickler.reducer_override = cloudpickle.Pickler.reducer_override
"""


def pays(text, amount=5.0):
    return text.replace("return 1.0", f"return {amount}")


@pytest.fixture
def script(tmp_path):
    """Writes a script, runs it, and gives what it wrote to stderr."""

    def run(text, command, sampler="local", *, name="script.py", fails=False):
        (tmp_path / name).write_text(text)
        done = subprocess.run(
            [sys.executable, name, command, sampler],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == fails, done.stderr
        return done.stderr

    return run


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes the module `my_env` and imports it anew. With None, removes it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        sys.modules.pop("my_env", None)
        (tmp_path / "my_env.py").unlink(missing_ok=True)
        if text is not None:
            (tmp_path / "my_env.py").write_text(text)
        importlib.invalidate_caches()
        return text and importlib.import_module("my_env")

    yield write
    sys.modules.pop("my_env", None)


def train(tmp_path, env, **options):
    runner = LocalRunner(tmp_path / "run", console=False)
    runner.setup(Drifter(GymEnv(env).spec), env, n_envs=2, **options)
    runner.train(1, 4)
    runner.close()


def last_return(tmp_path):
    return float(rows(tmp_path / "run")[-1]["AverageReturn"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENV.replace("def make", "def build"), "my_env.make.*keep the old name"),
        (ENV.replace("Payer", "Cashier"), "my_env.Payer.*keep the old name"),
        (None, "my_env.make.*PYTHONPATH"),
        (ENV.replace("def make()", "def make(size)"), "today's code.*size"),
        (ENV.replace("Discrete(2)", "Discrete(5)"), r"Discrete\(2\).*Discrete\(5\)"),
        (ENV.replace("1, (1,))", "1, (1,), float)"), "observation_space was.*float64"),
    ],
    ids=["function", "class", "module", "argument", "actions", "dtype"],
)
def test_a_module_that_no_longer_fits_is_refused(tmp_path, module, text, message):
    train(tmp_path, module(ENV).make)
    module(text)
    with pytest.raises(GarageLiteError, match=message):
        resume(tmp_path / "run", steps=8)


def test_a_missing_class_in_a_policy_file_is_named(tmp_path, module):
    save_policy(module(ENV).Payer(), tmp_path / "policy.safetensors")
    module(ENV.replace("Payer", "Cashier"))
    with pytest.raises(StorageError, match=r"my_env\.Payer"):
        load_policy(tmp_path / "policy.safetensors", allow_pickle=True)


@pytest.mark.parametrize(
    ("today", "message"), [("", "no longer takes size"), ("size, rate", "now needs rate")]
)
def test_a_constructor_that_takes_other_arguments_is_refused(module, today, message):
    text = "from garage_lite.core import Configurable\nclass Part(Configurable):\n"
    text += "    def __init__(self, {}): pass"
    data = pickle.dumps(module(text.format("size")).Part(3))
    module(text.format(today))
    with pytest.raises(StorageError, match=f"Part.*{message}"):
        pickle.loads(data)


@pytest.mark.parametrize("wrap", [lambda make: make, GymEnv], ids=["function", "adapter"])
def test_a_fix_in_init_takes_effect_on_an_env_from_a_function(tmp_path, module, wrap):
    train(tmp_path, wrap(module(ENV).make))
    text = ENV.replace("= 0.0, Payer()", "= 2.0, Payer(); self.added = 4")
    module(text.replace("+ self.bonus", "+ self.bonus + self.added"))
    with pytest.warns(UserWarning, match=r"Env.bonus = 2.0 \(not 0.0\)") as seen:
        resume(tmp_path / "run", steps=8)
    assert (last_return(tmp_path), len(seen)) == (7, 1)
    resume(tmp_path / "run", steps=12)  # It is told once.
    assert last_return(tmp_path) == 7


@pytest.mark.parametrize("options", [{}, {"sampler": "multiprocessing", "n_workers": 1}])
def test_what_the_user_set_on_an_env_outlasts_a_resume(tmp_path, module, monkeypatch, options):
    module(ENV)
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", "my_env:Env"))
    env = GymEnv("Mine-v0")
    env.unwrapped.bonus = 3.0
    train(tmp_path, env, **options)
    resume(tmp_path / "run", steps=8).resume(3)
    assert last_return(tmp_path) == 4


def test_a_fix_in_init_of_a_stored_env_is_reported(tmp_path, module):
    train(tmp_path, module(ENV).Env())
    module("# Lines move.\n" + pays(ENV))
    resume(tmp_path / "run", steps=8)
    assert last_return(tmp_path) == 5
    module(ENV.replace("= 0.0,", "= 2.0,"))
    with pytest.warns(UserWarning, match="Env.__init__ has changed.*runner.setup"):
        resume(tmp_path / "run", steps=12)


def test_new_spaces_in_init_of_a_stored_env_are_refused(tmp_path, module):
    train(tmp_path, module(ENV).Env())
    module(ENV.replace("Discrete(2)", "Discrete(5)"))
    refusal = pytest.raises(GarageLiteError, match=r"Discrete\(2\).*Discrete\(5\)")
    with pytest.warns(UserWarning, match="__init__ has changed"), refusal:
        resume(tmp_path / "run", steps=8)


@pytest.mark.parametrize("command", ["resume", "restore"])
@pytest.mark.parametrize("sampler", ["local", "multiprocessing"])
def test_a_fix_in_the_script_takes_effect(tmp_path, script, command, sampler):
    script(SCRIPT, "train", sampler)
    assert script(pays(SCRIPT), command, sampler) == ""
    assert last_return(tmp_path) == 5


def test_without_the_script_stored_code_runs_and_a_change_is_reported(tmp_path, script):
    script(SCRIPT, "train")
    resume(tmp_path / "run", steps=4)
    (tmp_path / "script.py").write_text(pays(SCRIPT))
    with pytest.warns(UserWarning, match=r"stored code of Env, Payer, make from .*script") as seen:
        resume(tmp_path / "run", steps=4)
    assert (last_return(tmp_path), len(seen)) == (1, 1)
    assert script(pays(SCRIPT), "resume") == ""  # The advice holds after those snapshots.
    assert last_return(tmp_path) == 5


def test_another_scripts_namesake_is_not_taken(tmp_path, script):
    script(SCRIPT, "train")
    assert "stored code of Env" in script(pays(SCRIPT), "resume", name="other.py")
    assert last_return(tmp_path) == 1
    text = pays(SCRIPT).replace("resume(2)", "resume(3)")
    assert script(text, "restore", name="other.py") == ""
    assert last_return(tmp_path) == 5


def test_a_changed_lambda_is_reported_and_the_advice_works(tmp_path, script):
    script(LAMBDA, "train")
    changed = LAMBDA.replace("r * 2", "r * 3")
    assert "stored code of <lambda>" in script(changed, "resume")
    assert last_return(tmp_path) == 2
    told = script(changed.replace("resume(2)", "resume(3)"), "restore")
    assert "Scaled.func" in told
    assert "stored code" not in told
    assert last_return(tmp_path) == 3


def test_an_unchanged_lambda_in_a_changed_script_is_not_reported(tmp_path, script):
    script(LAMBDA, "train")
    assert script(pays(LAMBDA), "resume") == ""
    assert last_return(tmp_path) == 10


def test_the_globals_of_a_script_are_kept_or_reported(tmp_path, script):
    text = "COUNT = [0]\n" + pays(SCRIPT, "COUNT.append(0) or len(COUNT)")
    script(text, "train")
    assert script(text, "resume") == ""
    assert last_return(tmp_path) == np.mean([6, 7, 8, 9])
    assert "values of COUNT" in script(text.replace("steps=8", "steps=12"), "resume")


@pytest.mark.parametrize("sampler", ["local", "multiprocessing"])
def test_an_error_in_a_scripts_env_says_how_a_fix_gets_in(script, sampler):
    told = script(pays(SCRIPT, "np.nan"), "train", sampler, fails=True)
    assert "fix the env, then call garage_lite.resume(folder) in the script" in told


def test_a_notebook_resumes_with_its_newest_definitions(tmp_path, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(ENV, vars(notebook))
    train(tmp_path, notebook.make)
    exec(pays(ENV), vars(notebook))
    assert type(resume(tmp_path / "run", steps=8).sampler.env()) is notebook.Env
    assert last_return(tmp_path) == 5


NETWORKS = {
    "torch": """
import torch
class Body(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.layer = 1.0, torch.nn.Linear(4, 3)
    def forward(self, x):
        return self.layer(x) * self.scale
""",
    "tf": """
import keras
class Body(keras.Layer):
    def __init__(self):
        super().__init__()
        self.scale, self.layer = 1.0, keras.layers.Dense(3)
    def call(self, x):
        return self.layer(x) * self.scale
""",
}


def test_a_fix_to_a_network_takes_effect_or_is_reported(tmp_path, monkeypatch, backend_name):
    notebook, text = types.ModuleType("__main__"), NETWORKS[backend_name]
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(text, vars(notebook))
    train_built_in("ppo", backend_name, tmp_path, n_epochs=1, network=notebook.Body)
    exec(text.replace("* self.scale", "* 0"), vars(notebook))
    assert type(resume(tmp_path).policy.network) is notebook.Body
    exec(text.replace("1.0,", "2.0,"), vars(notebook))
    with warnings.catch_warnings(record=True, action="always") as seen:
        network = resume(tmp_path).policy.network
    assert network.scale == 2 or "Body.__init__ has changed" in str(seen[0].message)


def test_loading_leaves_a_live_class_alone():
    calls = []

    class Local:
        def call(self):
            calls.append(1)

    pickling.load(pickling.dump(Local()))
    Local().call()
    assert calls == [1]


def test_code_of_another_python_is_refused_unless_the_script_has_it(tmp_path, script):
    script(OTHER_PYTHON + SCRIPT, "train")
    with pytest.raises(StorageError, match=rf"Python 3\.4.*Python {bytecode.PYTHON}.*setup"):
        resume(tmp_path / "run", steps=8)
    assert script(SCRIPT, "resume") == ""


def test_setup_moves_a_run_with_lambdas_to_this_python(tmp_path, script):
    script(OTHER_PYTHON + LAMBDA, "train")
    assert "compiled by Python 3.4" in script(LAMBDA, "resume", fails=True)
    assert script(LAMBDA, "restore") == ""
    assert last_return(tmp_path) == 2


def test_nested_pickles_of_another_python(tmp_path, monkeypatch):
    file = tmp_path / "policy.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(bytecode, "PYTHON", "3.4")
        with_code = pickle.dumps(GymEnv(lambda: GymEnv("CartPole-v1")))
        without = pickle.dumps(GymEnv("CartPole-v1"))
        save_policy(types.SimpleNamespace(act=lambda: 0), file)
    pickle.loads(without).reset()
    with pytest.raises(StorageError, match=r"Python 3\.4"):
        pickle.loads(with_code)
    with pytest.raises(StorageError, match=r"Python 3\.4"):
        load_policy(file, allow_pickle=True)


def test_code_in_an_old_pickle_is_judged_by_its_instructions():
    def function(x):
        return abs(x).real

    data = cloudpickle.dumps(function)
    assert pickling.loads(data)(-2) == 2
    # Another Python leaves other numbers of cache slots after its operations.
    own = function.__code__.co_code
    other = own.replace(b"\0\0\0\0", b"", 1) + b"\0\0\0\0"
    nested = pickle.dumps(_Nested(data.replace(own, other)))
    with pytest.raises(StorageError, match="another version of Python"):
        pickling.loads(nested)


class _Nested:
    def __init__(self, data):
        self.data = data

    def __reduce__(self):
        return pickle.loads, (self.data,)


def test_this_pythons_own_code_is_never_refused():
    for library in (pickle, subprocess, warnings, types):
        with open(library.__file__) as file:
            code = compile(file.read(), "", "exec")
        assert all(bytecode.fits_this_python(part.co_code) for part in bytecode.nested(code))


def test_an_old_snapshot_keeps_its_code_and_reports_a_fix(tmp_path, script):
    script(OLD_VERSION + SCRIPT, "train")
    assert script(SCRIPT.replace("steps=8", "steps=4"), "resume") == ""
    assert "stored code of Payer from" in script(pays(SCRIPT), "resume")
    assert last_return(tmp_path) == 1
    assert script(pays(SCRIPT).replace("resume(2)", "resume(3)"), "restore") == ""
    assert last_return(tmp_path) == 5


def test_an_old_snapshot_names_its_python(tmp_path, script):
    other = "import platform; platform.python_version = lambda: '3.4.1'\n"
    script(other + OLD_VERSION + SCRIPT, "train")
    with pytest.raises(StorageError, match=r"compiled by Python 3\.4,"):
        resume(tmp_path / "run", steps=8)
    assert script(pays(SCRIPT), "resume") == ""
    assert last_return(tmp_path) == 5
